-- Reads tenants' storage usage.
-- Arguments: tenants.
-- Result: the bytes that each stores in this partition.
-- include: keys

local bytes = {}
for index, tenant in ipairs(ARGV) do bytes[index] = tonumber(redis.call('HGET', tenant_key(tenant), 'bytes')) or 0 end
return bytes
