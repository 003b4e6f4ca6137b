-- Stores a workflow's next revision, if the one before it is still current.
-- Arguments after the command's: workflow, control JSON, document, log entry, the schedule's next tick ('keep', or ''
--   for none), whether to forget the sample.
-- Result: {'answered', reply}, {'late'} or {'stale'}.
-- include: command, clock, keys, workflows, runs, changes, format

local REVISIONS_KEPT = 100
local MAX_PRUNED = 10
local id, control, document, next_tick = ARGV[5], ARGV[6], ARGV[7], ARGV[9]

local before = load_any_workflow(id)
local revision = cjson.decode(control).revision
if (before and before.revision or 0) ~= revision - 1 or (before and before.deleted) then return { 'stale' } end

-- A later run never has an earlier revision, so it is enough to check the first run in each stage.
local function oldest_revision_in_use(workflow)
  local oldest = math.huge
  for _, stage in ipairs(UNFINISHED_STAGES) do
    local first = redis.call('ZRANGE', stage_key(workflow, stage), 0, 0)[1]
    local run = first and load_run(first)
    if run then oldest = math.min(oldest, run.meta.revision) end
  end
  return oldest
end

local function prune_revisions(workflow)
  local newest_unneeded = math.min(revision - REVISIONS_KEPT, oldest_revision_in_use(workflow) - 1)
  local log = workflow.key .. ':log'
  local old = redis.call('ZRANGEBYSCORE', log, '-inf', newest_unneeded, 'WITHSCORES', 'LIMIT', 0, MAX_PRUNED)
  local freed = 0
  for index = 1, #old, 2 do
    freed = freed + redis.call('HSTRLEN', workflow.key .. ':revisions', old[index + 1])
    redis.call('HDEL', workflow.key .. ':revisions', old[index + 1])
    redis.call('ZREM', log, old[index])
  end
  return freed
end

redis.call('HSET', workflow_key(id), 'control', control)
workflows[id] = nil
local workflow = load_workflow(id)
redis.call('HSET', workflow.key .. ':revisions', revision, document)
redis.call('ZADD', workflow.key .. ':log', revision, ARGV[8])
local grown = #document - (revision > REVISIONS_KEPT and prune_revisions(workflow) or 0)
increment(workflow.key, 'documentBytes', grown)
charge(workflow.tenant, grown)

if next_tick == '' then
  redis.call('ZREM', SCHEDULES, id)
elseif next_tick ~= 'keep' then
  redis.call('ZADD', SCHEDULES, next_tick, id)
end
if ARGV[10] == '1' then redis.call('HDEL', workflow.key, 'sample', 'sampleRun', 'testSample') end

if before then
  raise_format(workflow, before.format)
  if redis.call('EXISTS', stage_key(workflow, 'queued')) == 1 then newly_claimable[workflow] = true end
  if before.concurrency and before.concurrency ~= workflow.concurrency then set_timer('lanes:' .. id .. ':0', NOW) end
  if before.keepSucceededFor ~= workflow.keepSucceededFor or before.keepFailedFor ~= workflow.keepFailedFor then
    set_timer('history:' .. id, NOW)
  end
end
flush()
return answer()
