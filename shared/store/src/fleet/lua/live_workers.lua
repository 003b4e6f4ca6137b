-- Lists the workers whose last heartbeat is within their lease.
-- Arguments: none.
-- Result: their reports.
-- include: clock

local reports = {}
local live = redis.call('ZRANGE', PREFIX .. 'worker-leases', NOW, '+inf', 'BYSCORE')
for index, id in ipairs(live) do
  reports[index] = redis.call('HGET', PREFIX .. 'workers', id)
end
return reports
