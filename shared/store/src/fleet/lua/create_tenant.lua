-- Makes a tenant.
-- Arguments: id, name, then pairs of setting and value.
-- Result: 1, or 0 if another tenant has the name.

local id, name = ARGV[1], ARGV[2]
local holder = redis.call('HGET', PREFIX .. 'tenant-ids', name)
if holder then return holder == id and 1 or 0 end

redis.call('HSET', PREFIX .. 'tenant:' .. id, 'name', name, unpack(ARGV, 3))
redis.call('HSET', PREFIX .. 'tenant-ids', name, id)
redis.call('ZADD', PREFIX .. 'tenant-names', 0, name)
return 1
