-- Keeps a signal for a run and wakes it, unless something has happened that may change which wait it belongs to.
-- Arguments: run, the sender that may signal once, the request's id, the signal's JSON, the most bytes that a run may
--   record, the format that the signal needs, the address of the open wait that it is for or '', when that wait
--   expires or '', and how many signals the run had when it was read or '' if that does not matter. With an address,
--   that count leaves out the signals that were sent to other open waits, so that those can be answered at once.
-- Result: 'kept', 'changed' or 'full'.
-- include: clock, keys, packed, runs, changes, format, signals

local id, sender, request, signal, limit, format, wait, expires_at, signals_read = unpack(ARGV)
local run = load_run(id)
if not run then return 'changed' end
local sent_by = get_fields(id, 'once:' .. sender)
if sent_by then return sent_by == request and 'kept' or 'changed' end

local state, is_exact = run.state, wait ~= ''
local count, exact_count = state.signals or 0, state.exactSignals or 0
if FINAL[run.stage] or (signals_read ~= '' and count - (is_exact and exact_count or 0) ~= tonumber(signals_read)) then
  return 'changed'
end
if is_exact and (NOW >= tonumber(expires_at) or get_fields(id, 'wait:' .. wait)) then
  return 'changed'
end
if (state.signalBytes or 0) + #signal > tonumber(limit) then return 'full' end

prepare_to_change(run)
if is_exact then redis.call('HSET', run.key, 'wait:' .. wait, '') end
redis.call('HSET', run.key, 'once:' .. sender, request)
add_signal(run, signal, is_exact)
raise_format(run.workflow, format)
flush()
return 'kept'
