-- What follows a run's end: telling those who wait for it, and having its history trimmed.
-- include: clock, numbers, keys, tenants, changes

local LARGEST_NOTICE = 4096
local HISTORY_DELAY = 1000 -- so that one trim serves many runs
local NOW_DIGITS = digits(NOW)
local are_there_late_watchers
local is_trim_scheduled = {}

-- A notice has three lines: the run's id, its status, and its result if that is small enough to send. For a run that
-- has not ended, that is the answer of its `respond` step.
local function notify(process, id, status, result)
  local lines = list_of(notices, process)
  local count = #lines
  lines[count + 1], lines[count + 2], lines[count + 3] = id, status, result
end

local function has_late_watchers()
  if are_there_late_watchers == nil then are_there_late_watchers = redis.call('EXISTS', WATCHERS) == 1 end
  return are_there_late_watchers
end

local function notify_late_watchers(id, status, result)
  local late = has_late_watchers() and redis.call('HGET', WATCHERS, id)
  if not late then return end
  if FINAL[status] then redis.call('HDEL', WATCHERS, id) end
  for process in string.gmatch(late, '%S+') do notify(process, id, status, result) end
end

local function notify_watchers(run, status, result)
  if run.meta.watcher then notify(run.meta.watcher, run.id, status, result) end
  notify_late_watchers(run.id, status, result)
end

-- A tenant that is short of room cannot wait for the trim to list the workflow.
local function list_history_for_room(workflow_id, tenant_id)
  local tenant = load_tenant(tenant_id)
  if tenant.used > tenant.trim then redis.call('ZADD', history_key(tenant_id), 'NX', NOW_DIGITS, workflow_id) end
end

local function schedule_trim(workflow_id, tenant_id)
  if is_trim_scheduled[workflow_id] then return end
  is_trim_scheduled[workflow_id] = true
  set_timer('history:' .. workflow_id, NOW + HISTORY_DELAY)
  list_history_for_room(workflow_id, tenant_id)
end
