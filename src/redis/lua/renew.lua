-- Lengthens a lease for its owner, who also takes it back if it has lapsed and nobody else has it.
local lease, token, life = KEYS[1], ARGV[1], ARGV[2]

local holder = redis.call('GET', lease)
if not holder then
  redis.pcall('SET', lease, token .. '+', 'PX', life)
elseif string.sub(holder, 1, #token) == token then
  redis.call('PEXPIRE', lease, life)
end
return 0
