-- Records that a worker is alive, and removes up to 100 workers whose heartbeats have stopped.
-- Arguments: process id, its report, its lease in ms, 1 if it is draining.
-- Result: none.
-- include: clock, announce

local id, report, lease, is_draining = unpack(ARGV)
local leases, reports = PREFIX .. 'worker-leases', PREFIX .. 'workers'

for _, silent in ipairs(redis.call('ZRANGE', leases, '-inf', NOW, 'BYSCORE', 'LIMIT', 0, 100)) do
  redis.call('ZREM', leases, silent)
  redis.call('HDEL', reports, silent)
end
redis.call('HSET', reports, id, report)
local is_new = redis.call('ZADD', leases, NOW + lease, id) == 1
if is_new or is_draining == '1' then announce() end
