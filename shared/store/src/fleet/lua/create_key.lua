-- Stores a key.
-- Arguments: tenant, key id, the token's hash, the record, the most keys that a tenant may have,
--   1 to replace a key of the same id.
-- Result: {'stored' or 'earlier', the record under that id}, {'noTenant', ''} or {'tooMany', ''}.
-- include: revoke

local tenant, id, hash, record, most, replaces = unpack(ARGV)
local index = PREFIX .. 'keys:' .. tenant
if redis.call('EXISTS', PREFIX .. 'tenant:' .. tenant) == 0 then return {'noTenant', ''} end

local earlier = redis.call('HGET', index, id)
if earlier and earlier ~= hash and replaces ~= '1' then
  return {'earlier', redis.call('HGET', PREFIX .. 'keys', earlier)}
end
if not earlier and redis.call('HLEN', index) >= tonumber(most) then return {'tooMany', ''} end

revoke(tenant, id)
redis.call('HSET', PREFIX .. 'keys', hash, record)
redis.call('HSET', index, id, hash)
return {'stored', record}
