-- Measures what is waiting to be written to the history database, in a bounded number of workflows.
-- Result: {runs, how long ago the oldest of them ended in ms, whether any worker has a history database}.
-- include: clock, keys, workflows, packed, runs, endings, archive

local MAX_WORKFLOWS, MAX_EXAMINED = 1000, 50
local ids = redis.call('ZRANGE', UNARCHIVED, 0, MAX_WORKFLOWS - 1)
-- A workflow is listed only a moment after its run has ended.
for _, timer in ipairs(redis.call('ZRANGEBYSCORE', TIMERS, '-inf', NOW + HISTORY_DELAY, 'LIMIT', 0, MAX_WORKFLOWS)) do
  local id = string.match(timer, '^history:(.*)$')
  if id and not redis.call('ZSCORE', UNARCHIVED, id) then ids[#ids + 1] = id end
end

local count, oldest = 0, NOW
for index, id in ipairs(ids) do
  local workflow = load_workflow(id)
  for stage in pairs(workflow and FINAL or {}) do
    local key = ended_key(workflow, stage)
    local size = is_archived(workflow, stage) and redis.call('ZCARD', key) or 0
    count = count + size
    local run = size > 0 and index <= MAX_EXAMINED and load_run(redis.call('ZRANGE', key, 0, 0)[1])
    -- One that was brought back from the database may have ended long ago.
    local is_new = run and not run.state.erased and not get_fields(run.id, 'archived')
    if is_new then oldest = math.min(oldest, run.finished_at) end
  end
end
return { count, NOW - oldest, is_archiving() and 1 or 0 }
