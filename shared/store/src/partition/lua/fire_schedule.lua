-- Queues a run for each due tick and advances the schedule, unless another worker has already done so.
-- Arguments: the admission limits, the tick that was due, the next one or '', then for each run its id, metadata, head
--   and trigger.
-- Result: how many runs were refused.
-- include: keys, runs, changes, admit

local workflow = open_admission(1)
local at = ADMISSION_ARGUMENTS + 1
if not workflow or tonumber(redis.call('ZSCORE', SCHEDULES, workflow.id)) ~= tonumber(ARGV[at]) then return 0 end

local refused, newest = 0, nil
for run = at + 2, #ARGV, 4 do
  if refusal_reason(workflow, #ARGV[run + 3]) then
    refused = refused + 1
  else
    newest = ARGV[run]
    admit(newest, load_meta(ARGV[run + 1]), ARGV[run + 2], ARGV[run + 3])
  end
end
if ARGV[at + 1] == '' then
  redis.call('ZREM', SCHEDULES, workflow.id)
else
  redis.call('ZADD', SCHEDULES, ARGV[at + 1], workflow.id)
end
close_admission(workflow, newest)
flush()
return refused
