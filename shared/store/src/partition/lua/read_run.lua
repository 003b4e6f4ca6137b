-- Reads a whole run.
-- Arguments: tenant, run.
-- Result: the run's fields and values, or nothing.
-- include: runs

local run = load_tenants_run(ARGV[1], ARGV[2])
return run and with_status_and_order(run, redis.call('HGETALL', run.key)) or {}
