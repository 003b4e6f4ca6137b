-- Forgets a worker at once.
-- Arguments: process id.
-- Result: none.
-- include: announce

redis.call('ZREM', PREFIX .. 'worker-leases', ARGV[1])
redis.call('HDEL', PREFIX .. 'workers', ARGV[1])
announce()
