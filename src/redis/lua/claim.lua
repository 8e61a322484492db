-- For each caller: the first piece of an entry other than the one that it has rejected, or else the lease.
local life, piece_end = ARGV[1], ARGV[2]
local WON, BUSY = 1, 2

local function claim(entry, lease, rejected, token)
  local value = redis.pcall('GETRANGE', entry, '0', piece_end)
  if type(value) == 'string' and value ~= '' and string.sub(value, 1, 10) ~= rejected then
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

local replies = {}
for call = 1, #KEYS / 2 do
  replies[call] = claim(KEYS[call * 2 - 1], KEYS[call * 2], ARGV[call * 2 + 1], ARGV[call * 2 + 2])
end
return replies
