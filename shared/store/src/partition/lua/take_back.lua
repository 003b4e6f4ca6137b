-- Requeues runs whose lease has expired, a bounded number of them.
-- Arguments: the result and the error code for a run that keeps crashing workers.
-- Result: none.
-- include: clock, keys, groups, changes, crashes

local BUDGET = 400

local function expired_leases() return redis.call('ZRANGEBYSCORE', LEASES, '-inf', NOW, 'LIMIT', 0, BUDGET) end

local dissolved = 0
for _, lease in ipairs(expired_leases()) do
  if is_group(lease) and dissolved < BUDGET then dissolved = dissolved + dissolve_group(lease) end
end
for _, lease in ipairs(expired_leases()) do
  if not is_group(lease) then take_back_run(lease, ARGV[1], ARGV[2]) end
end
flush()
