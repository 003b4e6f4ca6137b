-- Reads how much a finished run stores.
-- Arguments: run.
-- Result: its bytes, or 0 if it is missing or is a stub.
-- include: packed, runs

local run = load_run(ARGV[1])
return run and not get_fields(run.id, 'archived') and tonumber(run.bytes) or 0
