-- For each caller: stores what its fill got, gives up its lease, and wakes the nodes that wait for it.
local channel = ARGV[1]

local function store(index, entry, value, life, member, variants, primary)
  if redis.pcall('SET', entry, value, 'PX', life).err then
    return '!unstored'
  end
  if variants ~= '' then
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
  return ''
end

local function release(lease, entry, token, outcome)
  if outcome == '!unshareable' then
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
end

-- Keys: lease, entry, index, primary. Arguments: token, outcome, value, life, member, variants.
-- Every store comes first: once a script has written anything, a full Redis no longer refuses it.
local outcomes = {}
for call = 1, #KEYS / 4 do
  local key, arg = call * 4 - 3, call * 6 - 4
  outcomes[call] = ARGV[arg + 1]
  if outcomes[call] == '' then
    local value, life, member, variants = unpack(ARGV, arg + 2, arg + 5)
    outcomes[call] = store(KEYS[key + 2], KEYS[key + 1], value, life, member, variants, KEYS[key + 3])
  end
end
for call = 1, #outcomes do
  outcomes[call] = release(KEYS[call * 4 - 3], KEYS[call * 4 - 2], ARGV[call * 6 - 4], outcomes[call])
end
return outcomes
