-- Keeps the answers of `respond` steps, and tells the callers that wait.
-- Each function is an action, with its arguments.
-- include: keys, runs, changes, endings, actions

local RESPONSE_BYTES = 150
local ACTIONS = {}

-- A run's first answer stands.
function ACTIONS.respond(_, id, sealed, lifetime)
  local run = load_run(id)
  if not run or not redis.call('SET', response_key(id), sealed, 'NX', 'PX', lifetime) then return end
  charge(run.workflow.tenant, RESPONSE_BYTES + #sealed)
  refund_later(run.workflow.tenant, RESPONSE_BYTES + #sealed, tonumber(lifetime))
  notify_watchers(run, 'running', #sealed <= LARGEST_NOTICE and sealed or '')
end

local results = run_actions(ACTIONS)
flush()
return results
