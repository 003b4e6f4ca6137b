-- Notes that a deleted tenant's history is gone.
-- Arguments: tenant.
-- Result: none.

redis.call('ZREM', PREFIX .. 'deleted-tenants', ARGV[1])
