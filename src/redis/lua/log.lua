-- The start of every script on the purge log: makes sure that epoch, log and membership exist and agree.
local state, stream = KEYS[1], KEYS[2]
local token, node, thorough = ARGV[1], ARGV[2], ARGV[3] == '1'
local seen_epoch, seen_number, seen_token = ARGV[4], tonumber(ARGV[5]), ARGV[6]

-- A full Redis lets a script go on once it has written. The log is capped, and a purge must not be refused.
local function force_writes()
  redis.call('PERSIST', state)
end
force_writes()

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local epoch, born, head, last, server = unpack(redis.pcall('HMGET', state, 'epoch', 'born', 'head', 'last', 'server'))
born, head = tonumber(born), tonumber(head)

local function id(number)
  return string.format('%d-%d', born, number)
end

local function replication_id()
  local info = redis.pcall('INFO', 'replication')
  return type(info) == 'string' and string.match(info, 'master_replid:(%x+)') or ''
end

local function begin_epoch()
  epoch, born, head, last = token, math.max(now, (born or 0) + 1), 0, token
  redis.call('UNLINK', state, stream)
  redis.call('HSET', state, 'epoch', epoch, 'born', born, 'head', head, 'last', last, 'server', replication_id())
  redis.call('XADD', stream, id(0), 'after', '', 'token', token, 'count', 0)
end

-- A failover keeps the data and loses the tail, whose numbers are then given out again.
local function caller_saw_a_lost_tail()
  if seen_epoch ~= epoch then
    return false
  elseif seen_number >= head then
    return seen_number > head or seen_token ~= last
  end
  local before = redis.call('XREVRANGE', stream, id(seen_number), '-', 'COUNT', 1)[1]
  return before ~= nil and before[2][4] ~= seen_token
end

local function moved_server()
  local found = replication_id()
  return found ~= '' and found ~= server
end

local whole = epoch and born and head and last and redis.call('TYPE', stream).ok == 'stream'
if not whole or caller_saw_a_lost_tail() or (thorough and moved_server()) then
  begin_epoch()
end

-- Then, for each live member: its name, how far it has applied the log, and when it last said so.
local function reply(with_members)
  local out = {now, epoch, born, head}
  local fields = with_members and redis.call('HGETALL', state) or {}
  for at = 1, #fields, 2 do
    local number, heard = string.match(fields[at + 1], '^(%d+) (%d+)$')
    if heard and now - heard < 5000 then
      out[#out + 1], out[#out + 2], out[#out + 3] = string.sub(fields[at], 3), tonumber(number), tonumber(heard)
    elseif heard then
      redis.call('HDEL', state, fields[at])
    end
  end
  return out
end

