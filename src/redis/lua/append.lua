-- Adds a batch of records to the log as one stream entry, numbered by its last record.
local records, count, capacity = ARGV[7], tonumber(ARGV[8]), tonumber(ARGV[9])

head = head + count
redis.call('XADD', stream, 'MINID', '~', id(math.max(head - capacity, 0)), id(head),
  'after', last, 'token', token, 'count', count, 'writer', node, 'records', records)
redis.call('HSET', state, 'head', digits(head), 'last', token)
return reply(true)
