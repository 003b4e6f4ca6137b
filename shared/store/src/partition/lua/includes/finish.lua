-- The one way in which a run ends.
-- include: clock, numbers, keys, changes, lanes

local LARGEST_NOTICE = 4096
local HISTORY_DELAY = 1000 -- so that one trim serves many runs
local NOW_TEXT = ' ' .. digits(NOW) .. ' '
local has_late_watchers

-- Three lines: the run, its status, and its result if that is small and whole.
local function notify(process, id, status, result)
  local words = notices[process] or list_of(notices, process)
  local count = #words
  words[count + 1], words[count + 2], words[count + 3] = id, status, result
end

local function notify_watchers(run, status, result)
  if run.route.watcher then notify(run.route.watcher, run.id, status, result) end
  if has_late_watchers == nil then has_late_watchers = redis.call('EXISTS', WATCHERS) == 1 end
  local late = has_late_watchers and redis.call('HGET', WATCHERS, run.id)
  if late then
    redis.call('HDEL', WATCHERS, run.id)
    for process in string.gmatch(late, '%S+') do notify(process, run.id, status, result) end
  end
end

-- `details` is 'BYTES ERROR_CODE', counting the result. More fields and values to write may follow.
local function finish(run, status, result, spilled_output, details, ...)
  local route, workflow = run.route, run.workflow
  if route.lane then leave_lane(run) end
  if route.flight then redis.call('DEL', seen_key(route.flight)) end
  if route.batch_key then
    count_in_batch(route, 'open', -1)
    count_in_batch(route, status, 1)
  end
  if not route.test then increment(workflow.key, status, 1) end
  move(run, status)
  redis.call('HSET', run.key, 'result', result, 'end', status .. NOW_TEXT .. run.order .. ' ' .. details, ...)
  if spilled_output ~= '' then redis.call('HSET', run.key, 'output', spilled_output) end
  charge(workflow.tenant, #result + #spilled_output)
  notify_watchers(run, status, (#result <= LARGEST_NOTICE and spilled_output == '') and result or '')
  if not workflow.trim_is_set then
    workflow.trim_is_set = true
    set_timer('history:' .. workflow.id, NOW + HISTORY_DELAY)
  end
end

local function finish_without_worker(run, status, result, error_code)
  finish(run, status, result, '', digits(measure(run.key) + #result) .. ' ' .. error_code)
end
