-- Reads a tenant's storage usage.
-- Arguments: tenant.
-- Result: the bytes that it stores in this partition.
-- include: keys

return tonumber(redis.call('HGET', tenant_key(ARGV[1]), 'bytes')) or 0
