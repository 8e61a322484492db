-- The steps that keep a Bloom filter. ARGV[1] names the step; lives are in milliseconds.
local step = ARGV[1]

-- KEYS: the bits. Returns their last bytes, which tell one build from another, their size and their remaining life.
if step == 'peek' then
  return { redis.call('GETRANGE', KEYS[1], -8, -1), redis.call('STRLEN', KEYS[1]), redis.call('PTTL', KEYS[1]) }
end

-- KEYS: a draft, the bits. ARGV: life.
if step == 'publish' then
  redis.call('RENAME', KEYS[1], KEYS[2])
  return redis.call('PEXPIRE', KEYS[2], ARGV[2])
end

-- KEYS: the learned ids. ARGV: how many to keep, life, the ids.
-- Scores only rise, even after the set is lost, so a reader asks for those above the last that it saw.
if step == 'learn' then
  local time = redis.call('TIME')
  local newest = redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2] or 0
  local score = math.max(time[1] * 1000000 + time[2], tonumber(newest))
  for index = 4, #ARGV do
    redis.call('ZADD', KEYS[1], string.format('%.0f', score + index), ARGV[index])
  end
  redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -1 - ARGV[2])
  return redis.call('PEXPIRE', KEYS[1], ARGV[3])
end

-- KEYS: the learned ids. ARGV: the last score seen, how many at most, life. Returns the new last score and the ids.
if step == 'learned' then
  local ids = redis.call('ZRANGEBYSCORE', KEYS[1], '(' .. ARGV[2], '+inf', 'LIMIT', 0, ARGV[3])
  local left = redis.call('PTTL', KEYS[1])
  if left > 0 and left < ARGV[4] / 2 then
    redis.call('PEXPIRE', KEYS[1], ARGV[4])
  end
  return { ids[1] and redis.call('ZSCORE', KEYS[1], ids[#ids]) or ARGV[2], table.concat(ids) }
end

-- KEYS: a user's set of ids. ARGV: cursor, page size. Returns the next cursor, the page and the set's size.
if step == 'scan' then
  local page = redis.call('SSCAN', KEYS[1], ARGV[2], 'COUNT', ARGV[3])
  return { page[1], page[2], redis.call('SCARD', KEYS[1]) }
end
