-- Registers a node, notes how far it has got, and tells the writers whose records those were.
local too_early, channel = tonumber(ARGV[7]), ARGV[8]

-- The caller knows of records that an epoch from then or before would lack.
if too_early and born <= too_early then
  begin_epoch()
end

local number = seen_epoch == epoch and seen_number or 0
redis.call('HSET', state, 'n:' .. node, string.format('%d %d', number, now))
for at = 9, #ARGV do
  redis.pcall('PUBLISH', channel .. ARGV[at], string.format('%s %s %d', epoch, node, number))
end
return reply(thorough)
