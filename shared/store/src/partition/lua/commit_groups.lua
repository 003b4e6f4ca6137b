-- Commits what the runs of groups did, and renews a worker's offer of free slots. A group that is refused here has
-- nothing written, and its worker sends the same commits to `exchange.lua`, which dissolves it. Packed runs are small,
-- so their commits need not wait for room in the quota.
-- Arguments: the worker's id, the slots that it offers or '' for no change, for how many ms, the lease in ms, then
--   groups. A group is its token, its state, its next state or '' if this is its last commit, when its first run here
--   ended or '', a count of runs and of sets, each run's key and packed text, and the sets. A set is for runs with the
--   same metadata: workflow, tenant, batch or '', the bytes that they have grown by, the process to notify or '', its
--   notices, a count of the runs that have succeeded, and the order and id of each.
-- Result: {now, the soonest timer set or 0, whether runs are claimable, '1' or '0' for each group}.
-- include: clock, numbers, keys, workflows, changes, groups, offers, endings

local GROUP_ARGUMENTS, SET_ARGUMENTS = 6, 7
-- The worker writes when a run ended, by its reckoning of Redis's clock. After a stall that would be wrong.
local MAX_CLOCK_ERROR = 1000
local outcomes, closed, trims, grown_tenants = {}, {}, {}, {}
local trim_due

local function count_in_its_batch(workflow_id, batch, count)
  local workflow = load_workflow(workflow_id)
  local meta = { workflow = workflow, batch_key = batch_key(workflow, batch) }
  count_in_batch(meta, 'open', -count)
  count_in_batch(meta, 'succeeded', count)
end

local function write_set(start, last)
  local first = start + SET_ARGUMENTS
  local id, tenant, batch, bytes, watcher, lines, count = unpack(ARGV, start, first - 1)
  local used = redis.call('HINCRBY', tenant_key(tenant), 'bytes', bytes)
  if is_quota_check_due(used, tonumber(bytes)) then grown_tenants[tenant] = { workflow = id, bytes = bytes } end
  if count == '0' then return end

  local key, scored = workflow_key(id), { unpack(ARGV, first, last) }
  redis.call('ZADD', key .. ':succeeded', unpack(scored))
  for index = 1, #scored, 2 do scored[index] = NOW_DIGITS end
  redis.call('ZADD', key .. ':succeeded:ended', unpack(scored))
  redis.call('HINCRBY', key, 'succeeded', count)
  if batch ~= '' then count_in_its_batch(id, batch, count) end
  if watcher ~= '' then table.insert(list_of(notices, watcher), lines) end
  for index = first + 1, has_late_watchers() and last or 0, 2 do notify_late_watchers(ARGV[index], 'succeeded', '') end
  trim_due = trim_due or note_timer(NOW + HISTORY_DELAY)
  trims[#trims + 1], trims[#trims + 2] = trim_due, 'history:' .. id
end

-- Returns where the next group's arguments start.
local function commit(start)
  local token, state, next_state, ended_at, run_count, set_count = unpack(ARGV, start, start + GROUP_ARGUMENTS - 1)
  -- This is the fencing check. It also fails for a call that was sent before, and if Redis has lost a commit.
  local is_taken = redis.call('HGET', GROUPS, token .. ':') == state
    and (ended_at == '' or math.abs(NOW - ended_at) <= MAX_CLOCK_ERROR)
  local at = start + GROUP_ARGUMENTS + 2 * run_count
  if is_taken then redis.call('MSET', unpack(ARGV, start + GROUP_ARGUMENTS, at - 1)) end
  for _ = 1, tonumber(set_count) do
    local next_set = at + SET_ARGUMENTS + 2 * ARGV[at + SET_ARGUMENTS - 1]
    if is_taken then write_set(at, next_set - 1) end
    at = next_set
  end
  outcomes[#outcomes + 1] = is_taken and '1' or '0'
  if is_taken and next_state == '' then
    closed[#closed + 1] = token
  elseif is_taken then
    redis.call('HSET', GROUPS, token .. ':', next_state)
    add(LEASES, digits(NOW + ARGV[4]), token)
  end
  return at
end

local at = 5
while ARGV[at] do at = commit(at) end
if #closed > 0 then close_groups(closed) end
if #trims > 0 then redis.call('ZADD', TIMERS, 'LT', unpack(trims)) end
for tenant, grown in pairs(grown_tenants) do
  check_quota(tenant, tonumber(grown.bytes))
  list_history_for_room(grown.workflow, tenant)
end
if ARGV[2] == '0' then
  redis.call('HDEL', OFFERS, ARGV[1])
elseif ARGV[2] ~= '' then
  make_offer(ARGV[1], ARGV[2], digits(NOW + ARGV[3]))
end
flush()
return { NOW, soonest_timer or 0, redis.call('EXISTS', TURNS), table.concat(outcomes) }
