-- Moving finished runs to the history database.
--
-- While ARCHIVING is set, the sets of finished runs are the outbox: a run leaves them only once its row is committed.
-- A run's score in `STAGE:ended` says when a worker may take it. Taking it sets a later score, which ends in .5, and
-- the run is removed only if it still has that score. A script that changes a finished run sets a whole number, so the
-- run stays and is written again.
--
-- To retry a run that has left, a stub of it is put back. It stays for HELD_FOR, and no stub is taken that was read
-- from the database longer ago than that. So a stub never lacks a retry that was made meanwhile.
-- include: clock, numbers, keys, workflows, runs

local HELD_FOR, ARCHIVING_LAPSES_AFTER = 10000, 600000
local is_archiving_set

local function is_archiving()
  if is_archiving_set == nil then is_archiving_set = redis.call('EXISTS', ARCHIVING) == 1 end
  return is_archiving_set
end

-- A worker that lacks the setting, as during a rolling change of it, then trims nothing that is still to be written.
local function keep_archiving()
  if redis.call('PTTL', ARCHIVING) < 0.9 * ARCHIVING_LAPSES_AFTER then
    redis.call('SET', ARCHIVING, '', 'PX', ARCHIVING_LAPSES_AFTER)
  end
end

-- Runs that are kept no longer than their results must be readable just stay in Redis.
local function is_archived(workflow, stage)
  return is_archiving() and kept_for(workflow, stage) > workflow.keepResultFor
end

local function mark_unarchived(workflow_id, due) redis.call('ZADD', UNARCHIVED, 'LT', digits(due), workflow_id) end

-- Keeps a finished run in Redis for a while, and then has it written.
local function hold(run)
  if not FINAL[run.stage] or not is_archived(run.workflow, run.stage) or not is_in_history(run) then return end
  redis.call('ZADD', ended_key(run.workflow, run.stage), digits(NOW + HELD_FOR), run.id)
  mark_unarchived(run.workflow.id, NOW + HELD_FOR)
end

-- When a worker may next take one of the workflow's runs, or nil if it has none.
local function next_to_archive(workflow)
  local soonest
  for stage in pairs(FINAL) do
    local due = is_archived(workflow, stage) and lowest_score(ended_key(workflow, stage))
    if due then soonest = math.min(due, soonest or due) end
  end
  return soonest and math.max(math.ceil(soonest), NOW)
end
