-- A run's status and result. While it has not ended, the given process is told when it does.
-- Arguments: tenant, run, a process or ''.
-- Result: {status, workflow, result or nil, spilled output or nil}, or nil if it is missing or is a stub.
-- include: keys, packed, runs

local run, watcher = load_tenants_run(ARGV[1], ARGV[2]), ARGV[3]
if not run or get_fields(run.id, 'archived') then return false end
if watcher ~= '' and watcher ~= run.meta.watcher and not FINAL[run.stage] then
  local watchers = redis.call('HGET', WATCHERS, run.id) or ''
  if not string.find(watchers, watcher, 1, true) then
    redis.call('HSET', WATCHERS, run.id, watchers .. ' ' .. watcher)
  end
end
return { STATUS_OF[run.stage], run.workflow.id, get_fields(run.id, 'result', 'output') }
