-- The one way in which a run ends.

local LARGEST_NOTICE = 4096
local HISTORY_DELAY = 1000 -- so that one trim serves many runs

local function finish(run, status, result, error_code, spilled_output)
  local state, workflow = run.state, run.workflow
  leave_lane(run)
  if state.flight then redis.call('DEL', seen_key(state.flight)) end
  if state.watchers then
    local is_whole = #result <= LARGEST_NOTICE and not spilled_output
    local notice = run.id .. ' ' .. status .. ' ' .. (is_whole and result or '')
    for process in string.gmatch(state.watchers, '%S+') do append(notices, process, notice) end
  end
  move(run, status)
  write(run, 'result', result)
  if spilled_output then write(run, 'output', spilled_output) end
  state.finishedAt, state.errorCode = NOW, error_code
  state.watchers, state.flight, state.lane, state.lapses, state.startedAt = nil, nil, nil, nil, nil
  if not state.test then increment(workflow.key, status, 1) end
  if not workflow.trim_is_set then
    workflow.trim_is_set = true
    set_timer('history:' .. workflow.id, NOW + HISTORY_DELAY)
  end
end
