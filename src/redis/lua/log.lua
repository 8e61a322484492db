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
local epoch, born, head, last, server, last_report =
  unpack(redis.pcall('HMGET', state, 'epoch', 'born', 'head', 'last', 'server', 'n:' .. node))

local function whole_number(text, most)
  local number = text and #text < 16 and tonumber(string.match(text, '^%d+$'))
  return number and number <= most and number or nil
end
-- An epoch or a report from the future means that the clock has gone back, and the times in entries are off.
local clock_went_back = tonumber(string.match(last_report or '', ' (%d+)$') or 0) > now + 1000
born, head = whole_number(born, now + 1000), whole_number(head, math.huge)

-- Redis 7.2.0 to 7.2.4 would write a round number with an exponent.
local function digits(number)
  return string.format('%d', number)
end

local function id(number)
  return string.format('%d-%d', born, number)
end

local function replication_id()
  local info = redis.pcall('INFO', 'replication')
  return type(info) == 'string' and string.match(info, 'master_replid:(%x+)') or ''
end

local function begin_epoch()
  epoch, born, head, last, server = token, math.max(now, (born or 0) + 1), 0, token, replication_id()
  redis.call('UNLINK', state, stream)
  redis.call('HSET', state, 'epoch', epoch, 'born', digits(born), 'head', head, 'last', last, 'server', server)
  redis.call('XADD', stream, id(0), 'after', '', 'token', token, 'count', 0)
end

local function is_whole()
  local is_named = epoch and #epoch == 16 and string.match(epoch, '^%x+$')
  return is_named and born and head and last and server and redis.call('TYPE', stream).ok == 'stream'
end

-- The id and the token of the last batch up to this id.
local function batch_up_to(limit)
  local batch = redis.call('XREVRANGE', stream, limit, '-', 'COUNT', 1)[1]
  if batch then
    return batch[1], batch[2][4]
  end
end

local function ends_at_head()
  local found, its_token = batch_up_to('+')
  return found == id(head) and its_token == last
end

-- A failover keeps the data and loses the tail, whose numbers are then given out again.
local function caller_saw_a_lost_tail()
  if seen_epoch ~= epoch then
    return false
  elseif seen_number >= head then
    return seen_number > head or seen_token ~= last
  elseif thorough then
    local found, its_token = batch_up_to(id(seen_number))
    return found ~= nil and its_token ~= seen_token
  end
end

local function moved_server()
  local found = replication_id()
  return found ~= '' and found ~= server
end

if not is_whole() or clock_went_back or caller_saw_a_lost_tail()
  or (thorough and (moved_server() or not ends_at_head())) then
  begin_epoch()
end

-- Then, for each live member: its name, how far it has applied the log, and when it last said so.
local function reply(with_members)
  local out = {now, epoch, born, head, server == '' and 0 or 1}
  local fields = with_members and redis.call('HGETALL', state) or {}
  for at = 1, #fields, 2 do
    local number, heard = string.match(fields[at + 1], '^(%d+) (%d+)$')
    if heard and math.abs(now - heard) < 5000 then
      out[#out + 1], out[#out + 2], out[#out + 3] = string.sub(fields[at], 3), tonumber(number), tonumber(heard)
    elseif heard then
      redis.call('HDEL', state, fields[at])
    end
  end
  return out
end

