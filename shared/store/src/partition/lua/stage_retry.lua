-- Writes a part of a retry that is too large for one call, or with no fields drops what is left of it.
-- Arguments: the name that it is staged under, then fields and values.
-- Result: a number that means nothing.
-- include: keys

local STAGED_FOR = 120000
local key = staged_key(ARGV[1])
if not ARGV[2] then return redis.call('UNLINK', key) end
redis.call('HSET', key, unpack(ARGV, 2))
return redis.call('PEXPIRE', key, STAGED_FOR)
