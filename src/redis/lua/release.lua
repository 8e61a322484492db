-- Stores what a fill got, gives up its lease, and wakes the nodes that wait for it.
local lease, index, entry, primary = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local token, channel, outcome, value, life, member, variants = unpack(ARGV)

if outcome == '' then
  if redis.pcall('SET', entry, value, 'PX', life).err then
    outcome = '!unstored'
  else
    if variants then
      redis.call('SET', primary, variants, 'PX', math.max(redis.call('PTTL', primary), tonumber(life)))
    end
    -- Only for freeing a purged URL's bytes early, so it may be incomplete.
    redis.pcall('SADD', index, member)
    local left = redis.call('PTTL', index)
    if left < tonumber(life) then
      redis.call('PEXPIRE', index, life)
    end
    if left >= 0 and redis.pcall('SCARD', index) == 65 then
      redis.call('SPOP', index)
    end
  end
elseif outcome == '!unshareable' then
  redis.call('DEL', entry)
end

local holder = redis.pcall('GET', lease)
if type(holder) == 'string' and string.sub(holder, 1, #token) == token then
  local awaited = #holder > #token
  redis.call('DEL', lease)
  if outcome == '!failed' or (awaited and outcome ~= '') then
    redis.call('SET', lease, outcome, 'PX', 1000)
  end
  if awaited then
    redis.pcall('PUBLISH', channel, string.sub(lease, -4))
  end
end
return 0
