-- Reads one revision of a workflow.
-- Arguments: workflow, revision, and optionally the most bytes to send.
-- Result: {tenant, the stored document}, without the document if it is longer; or nil.
-- include: workflows

local workflow = load_workflow(ARGV[1])
if not workflow then return false end
local key = workflow.key .. ':revisions'
local bytes = redis.call('HSTRLEN', key, ARGV[2])
if bytes == 0 then return false end
local is_too_long = ARGV[3] ~= nil and bytes > tonumber(ARGV[3])
return { workflow.tenant, not is_too_long and redis.call('HGET', key, ARGV[2]) }
