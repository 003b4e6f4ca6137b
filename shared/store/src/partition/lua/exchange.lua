-- A worker's one round trip: commits what its runs did, then claims more.
-- Arguments: the worker's id, a fresh token, the lease in ms, the newest format it reads, how many runs it wants, its
--   free slots, whether it would take a suspect, JSON of what each tenant holds, then commits. A commit is a run,
--   its token, its metadata, the last chunk written under that token or '', this chunk's number and text or '' and
--   '', a kind, and the values that VALUES_OF lists.
-- Result: {now, the soonest timer set or 0, whether runs are left, whether the claim is a suspect,
--   '1' or '0' for each commit, {claimed run, ...}}.
-- include: clock, numbers, keys, runs, changes, finish, claim

local HEADER_ARGUMENTS, COMMIT_ARGUMENTS = 8, 7
local VALUES_OF = {
  progress = 0,
  park = 3, -- order, when to wake, how many signals it has seen
  succeeded = 4, -- order, result, spilled output or '', 'BYTES ERROR_CODE'
  failed = 4,
}
local lease_end = digits(NOW + ARGV[3])

-- This is the fencing check. It returns the number of the last chunk written under the token ('' if there is none), or
-- nil if the token does not hold the run.
local function holds(holder, token)
  if holder == token then return '' end
  if holder and string.sub(holder, 1, #token) == token then return string.sub(holder, #token + 1) end
end

local function park(run, wake_at, signals_seen)
  local state = redis.call('HGET', run.key, 'state')
  local signalled_meanwhile = (state and cjson.decode(state).signals or 0) > signals_seen
  if signalled_meanwhile or wake_at <= NOW then return move(run, 'resumed') end
  move(run, 'waiting')
  add(TIMERS, note_timer(wake_at), 'run:' .. run.id)
end

-- `holders` maps each run to its entry in HOLDERS, and is updated as commits are applied.
local function commit(holders, at)
  local id, token, previous = ARGV[at], ARGV[at + 1], ARGV[at + 3]
  local number, chunk, kind = ARGV[at + 4], ARGV[at + 5], ARGV[at + 6]
  local meta, written = load_meta(ARGV[at + 2]), holds(holders[id], token)
  local workflow = meta.workflow
  if not written or not workflow then return false end
  if written ~= previous then
    -- If Redis is ahead, this commit was sent before or is a renewal. If it is behind, it has lost a chunk.
    return kind == 'progress' and (tonumber(written) or 0) > (tonumber(previous) or 0)
  end
  charge(workflow.tenant, #chunk)
  if kind == 'progress' then
    if chunk == '' then return true end
    redis.call('HSET', RUN .. id, number, chunk)
    holders[id] = token .. number
    return true
  end
  holders[id] = nil
  local run = { id = id, key = RUN .. id, meta = meta, workflow = workflow, stage = 'running', order = ARGV[at + 7] }
  if kind == 'park' then
    if chunk ~= '' then redis.call('HSET', run.key, number, chunk) end
    park(run, tonumber(ARGV[at + 8]), tonumber(ARGV[at + 9]))
  elseif chunk == '' then
    finish(run, kind, ARGV[at + 8], ARGV[at + 9], ARGV[at + 10])
  else
    finish(run, kind, ARGV[at + 8], ARGV[at + 9], ARGV[at + 10], number, chunk)
  end
  return true
end

local function commit_all()
  local starts, ids, at = {}, {}, HEADER_ARGUMENTS + 1
  while ARGV[at] do
    starts[#starts + 1], ids[#ids + 1] = at, ARGV[at]
    at = at + COMMIT_ARGUMENTS + VALUES_OF[ARGV[at + COMMIT_ARGUMENTS - 1]]
  end
  local holders, outcomes, renewed, kept = {}, {}, {}, {}
  for index, holder in ipairs(redis.call('HMGET', HOLDERS, unpack(ids))) do holders[ids[index]] = holder end
  for index, start in ipairs(starts) do
    local accepted = commit(holders, start)
    outcomes[index] = accepted and '1' or '0'
    if accepted and holders[ids[index]] then renewed[ids[index]] = true end
  end
  for id in pairs(renewed) do
    if holders[id] then
      add(LEASES, lease_end, id)
      kept[#kept + 1], kept[#kept + 2] = id, holders[id]
    end
  end
  call_in_slices('HSET', HOLDERS, kept)
  flush()
  return table.concat(outcomes)
end

-- The worker never got the reply for this token, so it is given the same runs again.
local function claim_again(claim, last)
  for id in string.gmatch(last, ' (%S+)') do
    local run = redis.call('HGET', HOLDERS, id) == claim.token and load_run(id)
    if run then take(claim, run.workflow, { id, run.order }) end
  end
  flush()
end

local outcomes = ARGV[HEADER_ARGUMENTS + 1] and commit_all() or ''

local wanted, more, suspect = tonumber(ARGV[5]), true, false
local claim = { token = ARGV[2], lease_end = lease_end, ids = {}, holders = {}, reply = {}, bytes = 0 }
if wanted > 0 then
  claim.format, claim.free, claim.held = tonumber(ARGV[4]), tonumber(ARGV[6]), cjson.decode(ARGV[8])
  local last_key = last_claim_key(ARGV[1])
  if redis.call('GETRANGE', last_key, '0', digits(#claim.token - 1)) == claim.token then
    claim_again(claim, redis.call('GET', last_key))
  else
    suspect = ARGV[7] == '1' and take_suspect(claim)
    more = suspect or take_turns(claim, wanted)
    if #claim.ids > 0 then
      call_in_slices('HSET', HOLDERS, claim.holders)
      redis.call('SET', last_key, claim.token .. ' ' .. table.concat(claim.ids, ' '), 'PX', ARGV[3])
    end
  end
end

return { NOW, soonest_timer or 0, more and 1 or 0, suspect and 1 or 0, outcomes, claim.reply }
