-- Keeps a signal for a run and wakes it. A link follows retries, since the message that holds it is not sent again.
-- Arguments: run, the tenant or '' for a link, the name under which this may happen once, the request's id,
--   the signal's JSON or '' only to look, the most bytes that a run may record.
-- Result: {'open', 'used', 'ended', 'full' or 'missing', workflow}.
-- include: keys, runs, changes

local run = load_run(ARGV[1])
if not run or (ARGV[2] ~= '' and run.workflow.tenant ~= ARGV[2]) then return { 'missing', '' } end
local once, signal = 'once:' .. ARGV[3], ARGV[5]
if ARGV[2] == '' then run = newest_retry(run, once) end
local state = run.state

local function keep_signal()
  local used_by = redis.call('HGET', run.key, once)
  if used_by then return used_by == ARGV[4] and 'open' or 'used' end
  if FINAL[run.stage] then return 'ended' end
  if signal == '' then return 'open' end
  state.signals, state.signalBytes = (state.signals or 0) + 1, (state.signalBytes or 0) + #signal
  if state.signalBytes > tonumber(ARGV[6]) then return 'full' end
  redis.call('HSET', run.key, 'signal:' .. state.signals, signal, once, ARGV[4], 'state', cjson.encode(state))
  charge(run.workflow.tenant, #signal)
  if run.stage == 'waiting' then move(run, 'resumed') end
  flush()
  return 'open'
end

return { keep_signal(), run.workflow.id }
