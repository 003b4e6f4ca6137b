-- Stores a workflow's next revision, if the one before it is still current and its tenant has room.
-- Arguments after the command's: workflow, control JSON, document, log entry, the schedule's next tick ('keep', or ''
--   for none), whether to forget the sample, whether the edit frees resources, and the three values that
--   `update_tenant` takes.
-- Result: {'answered', reply}, {'late'}, {'stale'} or {'quota'}.
-- include: command, clock, keys, workflows, tenants, groups, runs, changes, format, archive

local REVISIONS_KEPT = 100
local MAX_PRUNED = 10
local LARGEST_OVER_QUOTA = 256 * 1024
local id, control, document, next_tick = ARGV[5], ARGV[6], ARGV[7], ARGV[9]

local before, after = load_any_workflow(id), cjson.decode(control)
local revision = after.revision
if (before and before.revision or 0) ~= revision - 1 or (before and before.deleted) then return { 'stale' } end
local tenant = update_tenant(after.tenant, ARGV[12], ARGV[13], ARGV[14])

-- A later run never has an earlier revision, so it is enough to check the first run in each stage. A finished
-- run needs its revision until both are in the history database.
local function oldest_revision_in_use()
  local oldest = math.huge
  for stage in pairs(STATUS_OF) do
    local is_needed = not FINAL[stage] or is_archived(before, stage)
    local first = is_needed and redis.call('ZRANGE', stage_key(before, stage), 0, 0)[1]
    local run = first and load_run(first)
    if run then oldest = math.min(oldest, run.meta.revision) end
  end
  local grouped = grouped_runs(before)
  table.sort(grouped, function(left, right) return left.order < right.order end)
  return grouped[1] and math.min(oldest, load_run(grouped[1].id).meta.revision) or oldest
end

-- Returns the old revisions to remove, each as {number, log entry}, and their bytes. A tenant that is short of room
-- keeps fewer, but always the one that this edit replaces.
local function revisions_to_prune()
  local is_short = tenant.used + #document > tenant.trim
  if not before or (revision <= REVISIONS_KEPT and not is_short) then return {}, 0 end
  local newest = math.min(revision - 2, oldest_revision_in_use() - 1)
  local old = redis.call('ZRANGEBYSCORE', before.key .. ':log', '-inf', newest, 'WITHSCORES', 'LIMIT', 0, MAX_PRUNED)
  local pruned, freed = {}, 0
  for index = 1, #old, 2 do
    local number = old[index + 1]
    if revision - number < REVISIONS_KEPT and tenant.used + #document - freed <= tenant.trim then break end
    pruned[#pruned + 1] = { number, old[index] }
    freed = freed + redis.call('HSTRLEN', before.key .. ':revisions', number)
  end
  return pruned, freed
end

local pruned, freed = revisions_to_prune()
local grown = #document - freed
-- A tenant whose failures have filled its quota must still be able to mend a workflow.
local limit = before and #document <= LARGEST_OVER_QUOTA and tenant.ceiling or tenant.quota
if grown > 0 and tenant.used + grown > limit and ARGV[11] ~= '1' then
  if not tenant.stored[1] then redis.call('DEL', tenant.key) end
  return { 'quota' }
end

redis.call('HSET', workflow_key(id), 'control', control)
workflows[id] = nil
local workflow = load_workflow(id)
for _, old in ipairs(pruned) do
  redis.call('HDEL', workflow.key .. ':revisions', old[1])
  redis.call('ZREM', workflow.key .. ':log', old[2])
end
redis.call('HSET', workflow.key .. ':revisions', revision, document)
redis.call('ZADD', workflow.key .. ':log', revision, ARGV[8])
increment(workflow.key, 'documentBytes', grown)
charge(workflow.tenant, grown)

if next_tick == '' then
  redis.call('ZREM', SCHEDULES, id)
elseif next_tick ~= 'keep' then
  redis.call('ZADD', SCHEDULES, next_tick, id)
end
if ARGV[10] == '1' then
  redis.call('HDEL', workflow.key, 'sample', 'sampleOf', 'sampleRun', 'testSample')
  charge_for_samples(workflow)
end

if before then
  raise_format(workflow, before.format)
  if redis.call('EXISTS', stage_key(workflow, 'queued')) == 1 then newly_claimable[workflow] = true end
  if before.concurrency and before.concurrency ~= workflow.concurrency then set_timer('lanes:' .. id .. ':0', NOW) end
  if before.debounceFor and not workflow.debounceFor then set_timer('debounce:' .. id, NOW) end
  local has_same_rate = workflow.isRateKeyed and before.rate == workflow.rate and before.per == workflow.per
  if before.isRateKeyed and not has_same_rate then set_timer('rate:' .. id .. ':0', NOW) end
  if before.keepSucceededFor ~= workflow.keepSucceededFor or before.keepFailedFor ~= workflow.keepFailedFor then
    set_timer('history:' .. id, NOW)
  end
end
flush()
return answer()
