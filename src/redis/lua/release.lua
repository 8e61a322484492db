-- For each caller: stores what its fill got, gives up its lease, and wakes the nodes that wait for it.
local channel = ARGV[1]

-- Never shortens a key's life, since other entries may need it.
local function set_for_at_least(key, value, life)
  local left = redis.call('PTTL', key)
  redis.call('SET', key, value, 'PX', left > tonumber(life) and string.format('%d', left) or life)
end

-- Only for freeing a purged URL's bytes early, so it may be incomplete: it has the last 64 members.
local function list(index, member, life)
  if redis.call('SET', index, member, 'NX', 'PX', life) then
    return
  end
  local members = redis.pcall('GET', index)
  if type(members) ~= 'string' or #members % #member ~= 0 then
    members = member
  elseif not string.find(members, member, 1, true) then
    members = string.sub(members, -63 * #member) .. member
  end
  set_for_at_least(index, members, life)
end

local function store(entry, value, draft, life)
  if draft then
    return not redis.pcall('RENAME', draft, entry).err and redis.call('PEXPIRE', entry, life)
  end
  return not redis.pcall('SET', entry, value, 'PX', life).err
end

-- A call is one of these. Where the value is empty, one more key follows: the draft that holds it.
--   keys                          arguments
--   lease, entry                  token, ending
--   lease, entry, index           token, member, value, life
--   lease, entry, index, primary  token, 'varies', variants, member, value, life
local calls, leases, key, arg = {}, {}, 1, 2
while KEYS[key] do
  local lease, entry, token, word = KEYS[key], KEYS[key + 1], ARGV[arg], ARGV[arg + 1]
  local ending = string.sub(word, 1, 1) == '!' and word
  if ending then
    key, arg = key + 2, arg + 2
  else
    local index, primary, variants = KEYS[key + 2], nil, nil
    if word == 'varies' then
      primary, variants, key, arg = KEYS[key + 3], ARGV[arg + 2], key + 1, arg + 2
    end
    local member, value, life = unpack(ARGV, arg + 1, arg + 3)
    key, arg = key + 3, arg + 4
    local draft = value == '' and KEYS[key]
    key = key + (draft and 1 or 0)
    if not store(entry, value, draft, life) then
      ending = '!unstored'
    else
      list(index, member, life)
      if primary then
        set_for_at_least(primary, variants, life)
      end
    end
  end
  calls[#calls + 1] = {lease = lease, entry = entry, token = token, ending = ending}
  leases[#calls] = lease
end

-- After every store: once a script has written anything, a full Redis no longer refuses it.
local holders, unwanted, replies = redis.call('MGET', unpack(leases)), {}, {}
for at, call in ipairs(calls) do
  local holder = holders[at]
  if call.ending == '!unshareable' then
    unwanted[#unwanted + 1] = call.entry
  end
  if holder and string.sub(holder, 1, #call.token) == call.token then
    unwanted[#unwanted + 1] = call.lease
    call.held, call.awaited = true, #holder > #call.token
  end
  replies[at] = 0
end
if unwanted[1] then
  redis.call('DEL', unpack(unwanted))
end

for _, call in ipairs(calls) do
  if call.held and (call.ending == '!failed' or (call.awaited and call.ending)) then
    redis.call('SET', call.lease, call.ending, 'PX', 1000)
  end
  if call.awaited then
    redis.pcall('PUBLISH', channel, string.sub(call.lease, -4))
  end
end
return replies
