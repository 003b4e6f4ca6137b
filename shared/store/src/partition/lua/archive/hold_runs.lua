-- Puts back stubs of runs that have left Redis. Then it follows runs to their newest retries, and keeps all of those
-- here for a while, so that they can be retried.
-- Arguments: workflow, a time at which the stubs' runs were found missing, a count and that many runs, then for each
--   stub its id, route, head, end, state and result.
-- Result: {now, {run that is needed and missing, ...}, {for each run its newest if that awaits a retry or else ''}}.
-- include: clock, numbers, keys, workflows, runs, changes, archive

local STUB_ARGUMENTS = 6
local workflow, count = load_workflow(ARGV[1]), tonumber(ARGV[3])

local function restore(id, route, head, ending, state, result)
  if redis.call('EXISTS', RUN .. id) == 1 then return end
  local fields = { 'route', route, 'head', head, 'end', ending, 'state', state, 'result', result, 'archived', '' }
  redis.call('HSET', RUN .. id, unpack(fields))
  local run = load_run(id)
  redis.call('ZADD', stage_key(workflow, run.stage), run.order, id)
  add(ended_key(workflow, run.stage), digits(NOW + HELD_FOR), id)
  if run.meta.batch_key then add(run.meta.batch_key .. ':runs', run.order, id) end
  if run.stage == 'failed' and not is_unresolved(run) then add(retried_key(workflow), digits(NOW), id) end
  charge(workflow.tenant, RUN_OVERHEAD + run.bytes)
  mark_unarchived(workflow.id, NOW + HELD_FOR)
end

if workflow and NOW < ARGV[2] + HELD_FOR then
  for at = 4 + count, #ARGV, STUB_ARGUMENTS do restore(unpack(ARGV, at, at + STUB_ARGUMENTS - 1)) end
  flush()
end

local missing, awaiting = {}, {}
for index = 1, count do
  local id, newest = ARGV[3 + index], nil
  for _ = 0, MAX_RETRY_CHAIN do
    local run = load_run(id)
    if not run then missing[#missing + 1] = id end
    if not run or run.workflow ~= workflow then break end
    if newest or run.stage ~= 'succeeded' then hold(run) end
    newest, id = run, run.state.retriedBy
    if not id then break end
  end
  awaiting[index] = newest and awaits_retry(newest) and newest.id or ''
end
return { NOW, missing, awaiting }
