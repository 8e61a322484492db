-- Takes or keeps a task, unless someone else has it, and returns what the key then holds.
-- KEYS[1] the task. ARGV: the caller's token, the value to leave, its life in milliseconds.
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then
  return holder
end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return ARGV[2]
