-- Gives an entry other than the one that the caller has rejected, or else the lease.
local entry, lease = KEYS[1], KEYS[2]
local rejected, token, life = ARGV[1], ARGV[2], ARGV[3]

local value = redis.pcall('GET', entry)
if type(value) == 'string' and value ~= '' and string.sub(value, 1, 10) ~= rejected then
  return {0, value}
end

local taken = redis.pcall('SET', lease, token, 'NX', 'PX', life)
if taken and taken.ok then
  return {1, ''}
end

local holder = redis.pcall('GET', lease)
if type(holder) == 'string' and redis.call('PTTL', lease) >= 0 then
  if string.sub(holder, 1, 1) == '!' then
    return {3, holder}
  end
  if string.sub(holder, -1) ~= '+' then
    -- The holder wakes the fleet only if it finds this sign that someone waits.
    redis.pcall('APPEND', lease, '+')
  end
  return {2, ''}
end

-- The key is not a lease, or Redis is full. A full Redis lets a script go on once it has written, and single flight
-- matters most when nothing can be stored.
redis.call('DEL', lease)
redis.call('SET', lease, token, 'PX', life)
return {1, ''}
