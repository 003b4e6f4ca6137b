-- Reads how much a finished run stores.
-- Arguments: run.
-- Result: its bytes, or 0.
-- include: runs

local run = load_run(ARGV[1])
return run and tonumber(run.bytes) or 0
