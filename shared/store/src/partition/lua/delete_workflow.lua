-- Hides a workflow and its runs at once. A timer removes them a few hundred at a time.
-- Arguments after the command's: workflow, its revision.
-- Result: {'answered', reply}, {'late'} or {'stale'}.
-- include: command, clock, keys, workflows, groups, changes, archive

local workflow = load_workflow(ARGV[5])
if not workflow or workflow.revision ~= tonumber(ARGV[6]) then return { 'stale' } end

local tombstone = { tenant = workflow.tenant, revision = workflow.revision, deleted = true }
redis.call('HSET', workflow.key, 'control', cjson.encode(tombstone))
redis.call('ZREM', SCHEDULES, workflow.id)
local groups = {}
for _, run in ipairs(grouped_runs(workflow)) do groups[run.group_token] = true end
for token in pairs(groups) do fence_group(token) end
set_timer('purge:' .. workflow.id, NOW)
if is_archiving() then mark_unarchived(workflow.id, NOW) end
return answer()
