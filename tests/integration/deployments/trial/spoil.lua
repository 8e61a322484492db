-- Spoils every stored entry and variant index in a way that the seed picks, and returns how many there were.
math.randomseed(tonumber(ARGV[1]))
local spoiled, previous = 0, 'not ours'
for _, key in ipairs(redis.call('KEYS', 'seawall:{*}:[ev]*')) do
  local value = redis.pcall('GET', key)
  if type(value) ~= 'string' or #value < 2 then value = previous end
  local at = math.random(#value)
  local ways = {
    value:sub(1, at - 1) .. string.char((value:byte(at) + 1) % 256) .. value:sub(at + 1),
    value:sub(1, at - 1),
    string.char((value:byte(1) + 1) % 256) .. value:sub(2),
    previous,
  }
  local way = ways[math.random(#ways + 1)]
  redis.call('DEL', key)
  if way then redis.call('SET', key, way) else redis.call('RPUSH', key, 'another type') end
  redis.call('PEXPIRE', key, 10000)
  spoiled, previous = spoiled + 1, value
end
return spoiled
