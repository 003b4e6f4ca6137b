-- Reads what scripts know of a workflow.
-- Arguments: workflow.
-- Result: its control JSON, or nil.
-- include: workflows

local workflow = load_workflow(ARGV[1])
return workflow and redis.call('HGET', workflow.key, 'control')
