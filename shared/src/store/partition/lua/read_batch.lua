-- ARGV: workflow, batch.
-- Gives {status, count, ...}.

local workflow = load_workflow(ARGV[1])
return workflow and redis.call('HGETALL', batch_key(workflow, ARGV[2])) or {}
