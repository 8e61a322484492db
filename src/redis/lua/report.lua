-- Registers a node, notes how far it has got, and tells the writers whose records those were.
local dropped_at, channel = tonumber(ARGV[7]), ARGV[8]

-- The caller's outbox overflowed then, so only a later epoch is safe.
if dropped_at and born <= dropped_at then
  begin_epoch()
end

local number = seen_epoch == epoch and seen_number or 0
redis.call('HSET', state, 'n:' .. node, string.format('%d %d', number, now))
for at = 9, #ARGV do
  redis.pcall('PUBLISH', channel .. ARGV[at], string.format('%s %s %d', epoch, node, number))
end
return reply(thorough)
