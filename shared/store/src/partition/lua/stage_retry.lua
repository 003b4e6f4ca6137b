-- Writes a part of a retry that is too large for one call, or with only the first argument drops what is left of it.
-- Arguments: the name that it is staged under, its tenant, its whole size, then fields and values.
-- Result: 1, or 0 if the tenant has no room for the retry.
-- include: keys, tenants

local STAGED_FOR = 120000
local key = staged_key(ARGV[1])
if not ARGV[2] then return redis.call('UNLINK', key) end
local tenant = load_tenant(ARGV[2])
if tenant.used + ARGV[3] > tenant.stop then return 0 end
redis.call('HSET', key, unpack(ARGV, 4))
redis.call('PEXPIRE', key, STAGED_FOR)
return 1
