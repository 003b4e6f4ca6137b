-- Counts a batch's runs by status.
-- Arguments: workflow, batch.
-- Result: {status, count, ...}, and among them 'redoUntil' and a time.
-- include: workflows

local workflow = load_workflow(ARGV[1])
local key = workflow and batch_key(workflow, ARGV[2])
local counts = key and redis.call('HGETALL', key) or {}
if #counts == 0 then return counts end

local queued = tonumber(redis.call('HGET', key, 'open')) or 0
for _, stage in ipairs({ 'running', 'waiting' }) do
  local function in_stage(suffix) return redis.call('ZINTERCARD', 2, key .. suffix, stage_key(workflow, stage)) end
  local count = queued > 0 and in_stage(':runs') - in_stage(':superseded') or 0
  queued, counts[#counts + 1], counts[#counts + 2] = queued - count, stage, count
end
counts[#counts + 1], counts[#counts + 2] = 'queued', queued
return counts
