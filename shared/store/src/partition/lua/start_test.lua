-- Queues a test run, which no pause, rate or concurrency limit holds back.
-- Arguments after the command's: the admission limits, then the run's id, metadata, head and trigger, and whether its
--   payload becomes the workflow's sample.
-- Result: {'answered', reply}, {'late'}, {'stale'} or {'quota'}.
-- include: command, runs, changes, admit

local workflow = open_admission(5)
if not workflow then return { 'stale' } end
local id, meta, head, trigger, is_sample = unpack(ARGV, 5 + ADMISSION_ARGUMENTS)
workflow.max_backlog = math.huge
local refused = refusal_reason(workflow, #head + #trigger)
if refused then return { refused } end

admit(id, load_meta(meta), head, trigger)
close_admission(workflow, is_sample == '1' and is_useful_sample(trigger) and id)
flush()
return answer()
