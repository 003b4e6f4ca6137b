-- Reads one revision of a workflow.
-- Arguments: workflow, revision.
-- Result: the stored document, or nil.
-- include: workflows

local workflow = load_workflow(ARGV[1])
return workflow and redis.call('HGET', workflow.key .. ':revisions', ARGV[2])
