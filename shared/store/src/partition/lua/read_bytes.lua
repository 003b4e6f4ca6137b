-- ARGV: tenant.
-- Gives the bytes that it stores in this partition.
-- include: keys

return tonumber(redis.call('HGET', tenant_key(ARGV[1]), 'bytes')) or 0
