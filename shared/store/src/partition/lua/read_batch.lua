-- Counts a batch's runs by status.
-- Arguments: workflow, batch.
-- Result: {status, count, ...}, and among them 'redoUntil' and a time.
-- include: workflows, groups

local MAX_COMPARED = 5000
local workflow = load_workflow(ARGV[1])
local key = workflow and batch_key(workflow, ARGV[2])
local counts = key and redis.call('HGETALL', key) or {}
if #counts == 0 then return counts end

local function in_stage(stage)
  local stage_runs = stage_key(workflow, stage)
  -- Comparing two sets goes through the smaller. Only workers of format 1 leave a run out of `:waiting`.
  local smaller = math.min(redis.call('ZCARD', stage_runs), redis.call('ZCARD', key .. ':runs'))
  if stage == 'waiting' and smaller > MAX_COMPARED then return redis.call('SCARD', key .. ':waiting') end
  local function shared_with(suffix) return redis.call('ZINTERCARD', 2, key .. suffix, stage_runs) end
  local count = shared_with(':runs') - shared_with(':superseded')
  for _, run in ipairs(stage == 'running' and grouped_runs(workflow) or {}) do
    if redis.call('ZSCORE', key .. ':runs', run.id) then count = count + 1 end
  end
  return count
end

local queued = tonumber(redis.call('HGET', key, 'open')) or 0
for _, stage in ipairs({ 'running', 'waiting' }) do
  local count = queued > 0 and math.min(in_stage(stage), queued) or 0
  queued, counts[#counts + 1], counts[#counts + 2] = queued - count, stage, count
end
counts[#counts + 1], counts[#counts + 2] = 'queued', queued
return counts
