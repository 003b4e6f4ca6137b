-- A worker's one round trip: commits what its runs did, then claims more.
-- Arguments: the worker's id, a fresh token, the lease in ms, the newest format it reads, how many runs it wants, its
--   free slots, how many suspects it holds and how many it may hold, JSON of what each tenant holds, then commits. A
--   commit is a run, its token, its metadata, the last chunk written under that token or '', this chunk's number and
--   text or '' and '', its changes to subscriptions, a kind, and the values that VALUES_OF lists.
-- Result: {now, the soonest timer set or 0, whether runs are left, how many of the first claimed runs are suspects,
--   how many suspects may be held with those, an outcome for each commit, {{run that is leased alone, ...},
--   {large trigger, ...}, the token and the members of the claim's group, {packed run, ...}}}.
-- include: clock, numbers, keys, tenants, groups, packed, runs, size, changes, subscriptions, finish, claim

local HEADER_ARGUMENTS, COMMIT_ARGUMENTS = 9, 8
local LEASE_LOST, ACCEPTED, NO_ROOM, OVERDRAWN = '0', '1', '2', '3'
local SMALL_COMMIT = 16 * 1024
local OVERDRAFT_HELD_FOR, HISTORY_DROPPED_WITHIN = 10000, 1000
-- Timers fire in the order of their times. Past this many, each tenant's wait in a set of their own, and take turns.
local MAX_SHARED_TIMERS = 5000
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

local are_timers_crowded

local function park(run, wake_at, signals_seen)
  local state = redis.call('HGET', run.key, 'state')
  state = state and cjson.decode(state) or {}
  if (state.signals or 0) > signals_seen or wake_at <= NOW then return move(run, 'resumed') end
  move(run, 'waiting')
  if run.meta.batch_key and not state.superseded then redis.call('SADD', run.meta.batch_key .. ':waiting', run.id) end
  if are_timers_crowded == nil then are_timers_crowded = redis.call('ZCARD', TIMERS) > MAX_SHARED_TIMERS end
  if not are_timers_crowded then return add(TIMERS, note_timer(wake_at), 'run:' .. run.id) end
  add(sleepers_key(run.workflow.tenant), digits(wake_at), run.id)
  set_timer('wake:' .. run.workflow.tenant, wake_at)
end

-- Runs that each hold half of their results could fill the quota and wait for one another. So when there is no
-- history left to drop, one run at a time may go on.
local function may_overdraw(tenant, id)
  local notes = redis.call('HMGET', tenant.key, 'overdrawer', 'overdrawnAt', 'hadHistoryAt')
  local other, since, had_history_at = unpack(notes)
  if other ~= id then
    local is_taken = other and since + OVERDRAFT_HELD_FOR > NOW and redis.call('HEXISTS', HOLDERS, other) == 1
    if is_taken or (had_history_at or 0) + HISTORY_DROPPED_WITHIN > NOW then return false end
  end
  redis.call('HSET', tenant.key, 'overdrawer', id, 'overdrawnAt', digits(NOW))
  return true
end

-- The second result says that the run has the overdraft.
local function has_room(tenant_id, id, kind, bytes)
  local tenant = load_tenant(tenant_id)
  if bytes == 0 or tenant.used + bytes <= tenant.slow then return true end
  if bytes <= SMALL_COMMIT then return kind ~= 'progress' or tenant.used <= tenant.ceiling end
  set_timer('room:' .. tenant_id, NOW)
  return tenant.used + bytes <= tenant.ceiling and may_overdraw(tenant, id), true
end

local function write_chunk(key, number, chunk)
  redis.call('HSET', key, number, chunk)
  note_size(key, number)
end

-- A run's later commits must wait with one that found no room.
local is_out_of_room = {}

-- `holders` maps each run to its entry in HOLDERS, and is updated as commits are applied.
local function commit(holders, at)
  local id, token, previous = ARGV[at], ARGV[at + 1], ARGV[at + 3]
  local number, chunk, subscriptions, kind = ARGV[at + 4], ARGV[at + 5], ARGV[at + 6], ARGV[at + 7]
  local meta, written = load_meta(ARGV[at + 2]), holds(holders[id], token)
  local workflow = meta.workflow
  if not written or not workflow then return LEASE_LOST end
  if is_out_of_room[id] then return NO_ROOM end
  if written ~= previous then
    -- If Redis is ahead, this commit was sent before or is a renewal. If it is behind, it has lost a chunk.
    return kind == 'progress' and (tonumber(written) or 0) > (tonumber(previous) or 0) and ACCEPTED or LEASE_LOST
  end
  local bytes = #chunk + (FINAL[kind] and #ARGV[at + 9] + #ARGV[at + 10] or 0)
  local fits, is_overdrawn = has_room(workflow.tenant, id, kind, bytes)
  if not fits then
    is_out_of_room[id] = true
    return NO_ROOM
  end
  charge(workflow.tenant, #chunk)
  if subscriptions ~= '' then change_subscriptions(workflow.tenant, id, subscriptions) end
  if kind == 'progress' then
    if chunk == '' then return ACCEPTED end
    write_chunk(RUN .. id, number, chunk)
    holders[id] = token .. number
    return is_overdrawn and OVERDRAWN or ACCEPTED
  end
  holders[id] = nil
  local run = { id = id, key = RUN .. id, meta = meta, workflow = workflow, stage = 'running', order = ARGV[at + 8] }
  if kind == 'park' then
    if chunk ~= '' then write_chunk(run.key, number, chunk) end
    park(run, tonumber(ARGV[at + 9]), tonumber(ARGV[at + 10]))
  elseif chunk == '' then
    finish(run, kind, ARGV[at + 9], ARGV[at + 10], ARGV[at + 11])
  else
    finish(run, kind, ARGV[at + 9], ARGV[at + 10], ARGV[at + 11], number, chunk)
  end
  return ACCEPTED
end

local function commit_all()
  local starts, ids, at = {}, {}, HEADER_ARGUMENTS + 1
  while ARGV[at] do
    starts[#starts + 1], ids[#ids + 1] = at, ARGV[at]
    at = at + COMMIT_ARGUMENTS + VALUES_OF[ARGV[at + COMMIT_ARGUMENTS - 1]]
  end
  local holders, outcomes, renewed, kept = {}, {}, {}, {}
  local function read_holders()
    for index, holder in ipairs(redis.call('HMGET', HOLDERS, unpack(ids))) do holders[ids[index]] = holder end
  end
  read_holders()
  local dissolved, tried = 0, {}
  for index, start in ipairs(starts) do
    local token = ARGV[start + 1]
    if not holders[ids[index]] and not tried[token] then
      dissolved, tried[token] = dissolved + dissolve_group(token), true
    end
  end
  if dissolved > 0 then read_holders() end
  for index, start in ipairs(starts) do
    outcomes[index] = commit(holders, start)
    if outcomes[index] ~= LEASE_LOST and holders[ids[index]] then renewed[ids[index]] = true end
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

local function claim_group_again(claim, token)
  local members, state = unpack(redis.call('HMGET', GROUPS, token, token .. ':'))
  if state ~= NEW_GROUP_STATE then return end
  local keys = {}
  for index, run in ipairs(open_members(token, members, state)) do keys[index] = RUN .. run.id end
  claim.group_token, claim.members, claim.packed = token, { members }, packed_texts(keys)
  add(LEASES, lease_end, token)
end

-- The worker never got the reply for this token, so it is given the same runs again.
local function claim_again(claim, last)
  for id in string.gmatch(last, ' (%S+)') do
    if is_group(id) then claim_group_again(claim, id) end
    local run = redis.call('HGET', HOLDERS, id) == claim.token and load_run(id)
    if run then take(claim, run.workflow, { id, run.order }, true) end
  end
  flush()
end

local function keep_leases(claim, last_key)
  local leases = { claim.token }
  for index = 1, #claim.holders, 2 do leases[#leases + 1] = claim.holders[index] end
  call_in_slices('HSET', HOLDERS, claim.holders)
  if #claim.members > 0 then
    claim.group_token = group_token(claim.token)
    leases[#leases + 1] = claim.group_token
    open_group(claim.group_token, table.concat(claim.members, '\n'), lease_end)
  end
  redis.call('SET', last_key, table.concat(leases, ' '), 'PX', ARGV[3])
end

local outcomes = ARGV[HEADER_ARGUMENTS + 1] and commit_all() or ''

local wanted, more, suspects, suspects_allowed = tonumber(ARGV[5]), true, 0, tonumber(ARGV[8])
local claim = { token = ARGV[2], lease_end = lease_end, ids = {}, bytes = 0, members = {}, packed = {} }
claim.holders, claim.reply, claim.triggers = {}, {}, {}
if wanted > 0 then
  claim.format, claim.free, claim.held = tonumber(ARGV[4]), tonumber(ARGV[6]), cjson.decode(ARGV[9])
  local last_key = last_claim_key(ARGV[1])
  if redis.call('GETRANGE', last_key, '0', digits(#claim.token - 1)) == claim.token then
    claim_again(claim, redis.call('GET', last_key))
  else
    -- Half of the claim is left for other work.
    if suspects_allowed > 0 then
      suspects_allowed = take_suspects(claim, math.ceil(wanted / 2), tonumber(ARGV[7]), suspects_allowed)
    end
    suspects = #claim.ids
    more = suspects >= wanted or take_turns(claim, wanted)
    if #claim.ids > 0 then keep_leases(claim, last_key) end
  end
end

local members = table.concat(claim.members, '\n')
local claimed = { claim.reply, claim.triggers, claim.group_token or '', members, claim.packed }
return { NOW, soonest_timer or 0, more and 1 or 0, suspects, suspects_allowed, outcomes, claimed }
