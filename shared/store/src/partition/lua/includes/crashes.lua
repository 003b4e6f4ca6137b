-- Taking back the runs of a dead worker, and finding one that kills workers.
--
-- A run becomes a suspect when its lease keeps expiring with no chunk written in between. Suspects run beside other
-- work, but each has `maxSuspects`: the most suspects that a worker may hold with it. That is halved at each further
-- crash, so the innocent finish together, and the culprit ends up alone.
-- include: clock, keys, runs, changes, finish

local CRASHES_BEFORE_SUSPECT, CRASHES_ALONE_BEFORE_FAILURE = 3, 3

local function progress_of(run) return redis.call('HLEN', run.key) - redis.call('HEXISTS', run.key, 'state') end

-- When the run was taken back, if it has done nothing since.
local function taken_back_at(run)
  return run.state.fieldsAtLapse == progress_of(run) and run.state.takenBackAt or nil
end

local function take_back_run(id, result_if_culprit, error_code)
  local run = load_run(id)
  if not run or run.stage ~= 'running' then return remove(LEASES, id) end
  local state, progress = run.state, progress_of(run)
  if state.fieldsAtLapse ~= progress then state.lapses, state.maxSuspects, state.lapsesAlone = 0, nil, nil end
  state.lapses, state.fieldsAtLapse, state.takenBackAt = state.lapses + 1, progress, NOW
  if state.maxSuspects == 1 then
    state.lapsesAlone = (state.lapsesAlone or 0) + 1
  elseif state.maxSuspects then
    state.maxSuspects = math.floor(state.maxSuspects / 2)
  end
  save_state(run)
  if (state.lapsesAlone or 0) >= CRASHES_ALONE_BEFORE_FAILURE then
    finish_without_worker(run, 'failed', result_if_culprit, error_code)
  elseif state.lapses >= CRASHES_BEFORE_SUSPECT then
    move(run, 'suspect')
    redis.call('RPUSH', SUSPECTS, id)
  else
    move(run, 'resumed')
  end
end

-- The earliest time at which one of the runs was taken back, or NOW.
local function oldest_taken_back(ids)
  local oldest = NOW
  for _, id in ipairs(ids) do
    local run = load_run(id)
    oldest = math.min(oldest, run and taken_back_at(run) or NOW)
  end
  return oldest
end
