-- A run's status and result. While it has not ended, the given process is told when it does.
-- ARGV: tenant, run, a process or ''.
-- Gives {status, workflow, result or nil, spilled output or nil}, or nil.

local run, watcher = load_tenants_run(ARGV[1], ARGV[2]), ARGV[3]
if not run then return false end
local state = run.state
if watcher ~= '' and not FINAL[state.place] and not string.find(state.watchers or '', watcher, 1, true) then
  state.watchers = state.watchers and state.watchers .. ' ' .. watcher or watcher
  redis.call('HSET', run.key, 'state', cjson.encode(state))
end
return { STATUS_OF[state.place], state.workflow, unpack(redis.call('HMGET', run.key, 'result', 'output')) }
