-- Reads a whole run.
-- Arguments: the tenant or '' for any, run.
-- Result: the run's fields and values followed by 'now' and the time, or nothing.
-- include: clock, numbers, runs

local run = load_run(ARGV[2])
if not run or (ARGV[1] ~= '' and run.workflow.tenant ~= ARGV[1]) then return {} end
local fields = with_status_and_order(run, redis.call('HGETALL', run.key))
fields[#fields + 1], fields[#fields + 2] = 'now', digits(NOW)
return fields
