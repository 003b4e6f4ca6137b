-- Queues a test run, which no pause, rate or concurrency limit holds back.
-- Arguments after the command's: the admission limits, then the run's id, metadata, head and trigger, whether its
--   payload may stand in for the workflow's sample, and the format that it needs.
-- Result: {'answered', reply}, {'late'}, {'stale'}, {'backlog'} or {'quota'}.
-- include: command, runs, changes, admit, format

local workflow = open_admission(5)
if not workflow then return { 'stale' } end
local id, meta, head, trigger, is_sample, format = unpack(ARGV, 5 + ADMISSION_ARGUMENTS)
-- A suspended tenant's limit is 0.
if workflow.max_backlog > 0 then workflow.max_backlog = math.huge end
local refused = refusal_reason(workflow, #head + #trigger)
if refused then return { refused } end

admit(id, load_meta(meta), head, trigger)
raise_format(workflow, format)
local has_real_sample = redis.call('HEXISTS', workflow.key, 'sampleRun') + redis.call('HEXISTS', workflow.key, 'sample')
if is_sample == '1' and is_useful_sample(trigger) and has_real_sample == 0 then
  redis.call('HSET', workflow.key, 'testSample', trigger)
  charge_for_samples(workflow)
end
close_admission(workflow)
flush()
return answer()
