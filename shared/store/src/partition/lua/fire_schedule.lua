-- Queues a schedule's ticks and moves it on, unless another worker has.
-- ARGV: an admission, the tick that was due, the next one or '', then for each run its id, route, head and trigger.
-- Gives how many runs were refused.
-- include: keys, runs, changes, admit

local workflow = open_admission(1)
local at = ADMISSION_ARGUMENTS + 1
if not workflow or tonumber(redis.call('ZSCORE', SCHEDULES, workflow.id)) ~= tonumber(ARGV[at]) then return 0 end

local refused, newest = 0, nil
for run = at + 2, #ARGV, 4 do
  if refusal(workflow, #ARGV[run + 3]) then
    refused = refused + 1
  else
    newest = ARGV[run]
    admit(newest, load_route(ARGV[run + 1]), ARGV[run + 2], ARGV[run + 3])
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
