-- A worker's one round trip: commits what its runs did, then claims more.
-- ARGV: the worker's id, a fresh token, the lease in ms, the newest format it reads, how many runs it wants, its
--   free slots, whether it would take a suspect, JSON of what each tenant holds, then for each commit: run, token,
--   chunks before this one, kind, chunk or '', and three values that depend on the kind.
-- Gives {now, the soonest timer set or 0, whether runs are left, whether the claim is a suspect,
--   '1' or '0' for each commit, {{run, tenant, fields}, ...}}.

local HEADER_ARGUMENTS, COMMIT_ARGUMENTS = 8, 8
local lease_end = digits(NOW + ARGV[3])

local KINDS = {}

function KINDS.progress(run) run.lease_end = lease_end end

function KINDS.park(run, wake_at, signals_seen)
  run.wake_at = tonumber(wake_at)
  local signalled_meanwhile = (run.state.signals or 0) > tonumber(signals_seen)
  move(run, (signalled_meanwhile or run.wake_at <= NOW) and 'resumed' or 'waiting')
end

local function ending(status)
  return function(run, result, spilled_output, error_code)
    finish(run, status, result, error_code ~= '' and error_code or nil, spilled_output ~= '' and spilled_output)
  end
end

KINDS.succeeded, KINDS.failed = ending('succeeded'), ending('failed')

local function commit(at)
  local run, kind, chunk = load_run(ARGV[at]), ARGV[at + 3], ARGV[at + 4]
  if not run or run.state.lease ~= ARGV[at + 1] then return '0' end
  local state = run.state
  -- The token stays when its holder lets go, so that the same commit sent again is known.
  if state.place ~= 'running' then return kind == 'progress' and '0' or '1' end
  local chunks, expected = state.chunks or 0, tonumber(ARGV[at + 2])
  if chunks < expected then return '0' end
  touch(run)
  if chunk ~= '' and chunks == expected then
    state.chunks, state.lapses = chunks + 1, nil
    write(run, digits(state.chunks), chunk)
  end
  KINDS[kind](run, ARGV[at + 5], ARGV[at + 6], ARGV[at + 7])
  return '1'
end

local verdicts = {}
for at = HEADER_ARGUMENTS + 1, #ARGV, COMMIT_ARGUMENTS do verdicts[#verdicts + 1] = commit(at) end
if #verdicts > 0 then flush() end

local wanted, more, suspect = tonumber(ARGV[5]), true, false
local claim = { token = ARGV[2], lease_end = lease_end, ids = {}, runs = {}, bytes = 0 }
if wanted > 0 then
  claim.format, claim.free, claim.held = tonumber(ARGV[4]), tonumber(ARGV[6]), cjson.decode(ARGV[8])
  local last_key = last_claim_key(ARGV[1])
  local last = redis.call('GET', last_key)
  if last and string.sub(last, 1, #claim.token) == claim.token then
    for id in string.gmatch(last, ' (%S+)') do
      local run = load_run(id)
      if run and run.state.lease == claim.token and run.state.place == 'running' then take(claim, id) end
    end
  else
    suspect = ARGV[7] == '1' and take_suspect(claim)
    more = suspect or take_turns(claim, wanted)
    if #claim.ids > 0 then redis.call('SET', last_key, claim.token .. ' ' .. table.concat(claim.ids, ' '), 'PX', ARGV[3]) end
  end
  if #changed_runs > 0 then flush() end
end

return { NOW, soonest_timer or 0, more and 1 or 0, suspect and 1 or 0, table.concat(verdicts), claim.runs }
