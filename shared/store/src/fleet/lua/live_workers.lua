-- Lists the workers that have spoken within their lease.
-- Arguments: none.
-- Result: their reports.
-- include: clock

local reports = {}
local live = redis.call('ZRANGE', PREFIX .. 'worker-leases', NOW, '+inf', 'BYSCORE')
for index, id in ipairs(live) do
  reports[index] = redis.call('HGET', PREFIX .. 'workers', id)
end
return reports
