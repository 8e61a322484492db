-- Writes one piece of a large value into its draft.
local start, piece, size, life = unpack(ARGV)

if start == '0' then
  -- A string that grows is given up to a megabyte to spare, and keeps it.
  redis.call('SETRANGE', KEYS[1], string.format('%d', size - 1), ' ')
end
redis.call('SETRANGE', KEYS[1], start, piece)
return redis.call('PEXPIRE', KEYS[1], life)
