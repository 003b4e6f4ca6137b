-- Reads how much a finished run stores.
-- Arguments: run.
-- Result: its bytes, or 0 if it is missing or is a stub.
-- include: runs

local run = load_run(ARGV[1])
return run and redis.call('HEXISTS', run.key, 'archived') == 0 and tonumber(run.bytes) or 0
