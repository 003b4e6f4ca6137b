-- Reads a workflow's run counts and latencies.
-- Arguments: workflow.
-- Result: {{status or 'repaired' or 'unresolved', count, ...}, how long the oldest run that is unstarted or was taken
--   back has waited, {latency of a recent run, ...}}, in ms.
-- include: clock, numbers, keys, workflows, groups, runs, crashes

local LATENCY_SAMPLES = 200
local workflow = load_workflow(ARGV[1])
if not workflow then return { {}, 0, {} } end

local totals = {}
for stage, status in pairs(STATUS_OF) do
  local count = FINAL[stage] and redis.call('HGET', workflow.key, stage) or 0
  if not FINAL[stage] then count = redis.call('ZCARD', stage_key(workflow, stage)) end
  totals[status] = (totals[status] or 0) + count
end
totals.running = totals.running + #grouped_runs(workflow)
totals.repaired = redis.call('HGET', workflow.key, 'repaired') or 0
totals.unresolved = redis.call('ZCARD', stage_key(workflow, 'failed')) - redis.call('ZCARD', retried_key(workflow))
local counts = {}
for status, count in pairs(totals) do counts[#counts + 1], counts[#counts + 2] = status, count end

local oldest = NOW_MICROS
for _, stage in ipairs({ 'queued', 'blocked' }) do
  oldest = math.min(oldest, lowest_score(stage_key(workflow, stage)) or oldest)
end
for _, stage in ipairs({ 'resumed', 'suspect' }) do
  local since = oldest_taken_back(redis.call('ZRANGE', stage_key(workflow, stage), 0, 19))
  if since < NOW then oldest = math.min(oldest, since * 1000) end
end

local latencies = {}
for _, id in ipairs(redis.call('ZREVRANGE', stage_key(workflow, 'succeeded'), 0, LATENCY_SAMPLES - 1)) do
  local run = load_run(id)
  if run and not run.meta.test then
    latencies[#latencies + 1] = math.max(run.finished_at - math.floor(run.order / 1000), 0)
  end
end
return { counts, math.floor((NOW_MICROS - oldest) / 1000), latencies }
