-- Retries those of the given runs that have failed and have not been retried.
-- Arguments: the admission limits, whether to resume, then for each run its id, its retry's id, and a lane or ''.
-- Result: {how many were queued, 'stale', 'backlog', 'quota' or ''}.
-- include: runs, changes, admit, retry

local workflow = open_admission(1)
if not workflow then return { 0, 'stale' } end
local resume = ARGV[ADMISSION_ARGUMENTS + 1] == '1'

local queued, refused = 0, nil
for at = ADMISSION_ARGUMENTS + 2, #ARGV, 3 do
  local old, id, lane = load_run(ARGV[at]), ARGV[at + 1], ARGV[at + 2]
  if old and old.state.retriedBy == id then
    queued = queued + 1
  elseif old and is_resumable(old) then
    refused = refusal_reason(workflow, tonumber(old.bytes))
    if refused then break end
    queue_retry(old, id, lane ~= '' and lane or nil, resume)
    queued = queued + 1
  end
end
close_admission(workflow)
flush()
return { queued, refused or '' }
