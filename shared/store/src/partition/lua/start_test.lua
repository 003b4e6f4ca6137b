-- Queues a test run, which no pause, rate or concurrency limit holds back.
-- ARGV after the command's: an admission, then the run's id, route, head and trigger, and whether its payload is the sample from now on.
-- Gives {'answered', reply}, {'late'}, {'stale'} or {'quota'}.
-- include: command, runs, changes, admit

local workflow = open_admission(5)
if not workflow then return { 'stale' } end
local id, route, head, trigger, is_sample = unpack(ARGV, 5 + ADMISSION_ARGUMENTS)
workflow.max_backlog = math.huge
local refused = refusal(workflow, #head + #trigger)
if refused then return { refused } end

admit(id, load_route(route), head, trigger)
close_admission(workflow, is_sample == '1' and is_telling(trigger) and id)
flush()
return answer()
