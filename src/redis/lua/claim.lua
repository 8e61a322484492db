-- For each caller: an entry other than the one that it has rejected, or else the lease.
local life = ARGV[1]
local WON, BUSY = 1, 2

local function claim(value, lease, rejected, token)
  if value and value ~= '' and string.sub(value, 1, 10) ~= rejected then
    return value
  end

  local taken = redis.pcall('SET', lease, token, 'NX', 'PX', life)
  if taken and taken.ok then
    return WON
  end

  local holder = redis.pcall('GET', lease)
  if type(holder) == 'string' and redis.call('PTTL', lease) >= 0 then
    if string.sub(holder, 1, 1) == '!' then
      return {holder}
    end
    if string.sub(holder, -1) ~= '+' then
      -- The holder wakes the fleet only if it finds this sign that someone waits.
      redis.pcall('APPEND', lease, '+')
    end
    return BUSY
  end

  -- The key is not a lease, or Redis is full. A full Redis lets a script go on once it has written, and single flight
  -- matters most when nothing can be stored.
  redis.call('DEL', lease)
  redis.call('SET', lease, token, 'PX', life)
  return WON
end

local entries = {}
for call = 1, #KEYS / 2 do
  entries[call] = KEYS[call * 2 - 1]
end
local replies = redis.call('MGET', unpack(entries))
for call = 1, #entries do
  replies[call] = claim(replies[call], KEYS[call * 2], ARGV[call * 2], ARGV[call * 2 + 1])
end
return replies
