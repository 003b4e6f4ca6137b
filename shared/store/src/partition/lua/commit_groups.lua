-- Commits what the runs of groups did, and renews a worker's offer of free slots. A group that is refused here has
-- nothing written, and its worker sends the same commits to `exchange.lua`, which dissolves it.
-- Arguments: the worker's id, the slots that it offers, for how many ms, the lease in ms, then groups. A group is its
--   token, how many commits it has had, how many it has then or '' if this is its last, when its first run here ended
--   or '', a count of runs and of sets, each run's key and packed text, and the sets. A set is for runs with the same
--   metadata: workflow, tenant, batch or '', the bytes that they have grown by, the process to notify or '', its
--   notices, a count of the runs that have succeeded, and the order and id of each.
-- Result: {now, the soonest timer set or 0, whether runs are claimable, '1' or '0' for each group}.
-- include: clock, numbers, keys, workflows, tenants, changes, groups, offers, endings

local GROUP_ARGUMENTS, SET_ARGUMENTS = 6, 7
-- The worker writes when a run ended, by its reckoning of Redis's clock. After a stall that would be wrong.
local MAX_CLOCK_ERROR = 1000

local function end_of_set(at) return at + SET_ARGUMENTS + 2 * ARGV[at + 6] end

local function succeed(at)
  local id, tenant, batch, _, watcher, lines, count = unpack(ARGV, at, at + SET_ARGUMENTS - 1)
  local key, first, last, ended = workflow_key(id), at + SET_ARGUMENTS, end_of_set(at) - 1, {}
  for index = first, last, 2 do
    ended[index - first + 1], ended[index - first + 2] = NOW_DIGITS, ARGV[index + 1]
    notify_late_watchers(ARGV[index + 1], 'succeeded', '')
  end
  redis.call('ZADD', key .. ':succeeded', unpack(ARGV, first, last))
  redis.call('ZADD', key .. ':succeeded:ended', unpack(ended))
  redis.call('HINCRBY', key, 'succeeded', count)
  local workflow = batch ~= '' and load_workflow(id)
  if workflow then
    local meta = { workflow = workflow, batch_key = batch_key(workflow, batch) }
    count_in_batch(meta, 'open', -count)
    count_in_batch(meta, 'succeeded', count)
  end
  if watcher ~= '' then table.insert(list_of(notices, watcher), lines) end
  schedule_trim(id, tenant)
end

local outcomes, closed, lease_end = {}, {}, digits(NOW + ARGV[4])

-- Returns where the next group's arguments start.
local function commit(start)
  local token, commits, commits_after, ended_at, run_count, set_count = unpack(ARGV, start, start + GROUP_ARGUMENTS - 1)
  -- This is the fencing check. It also fails for a call that was sent before, and if Redis has lost a commit.
  local is_taken = redis.call('HGET', HOLDERS, token) == commits
    and (ended_at == '' or math.abs(NOW - ended_at) <= MAX_CLOCK_ERROR)
  local first_set = start + GROUP_ARGUMENTS + 2 * run_count
  local sets, grown, at = {}, 0, first_set
  for index = 1, tonumber(set_count) do
    sets[index], grown, at = at, grown + ARGV[at + 3], end_of_set(at)
    local tenant = load_tenant(ARGV[sets[index] + 1])
    is_taken = is_taken and tenant.used + grown <= tenant.slow
  end
  outcomes[#outcomes + 1] = is_taken and '1' or '0'
  if not is_taken then return at end

  redis.call('MSET', unpack(ARGV, start + GROUP_ARGUMENTS, first_set - 1))
  for _, set in ipairs(sets) do
    charge(ARGV[set + 1], tonumber(ARGV[set + 3]))
    if ARGV[set + 6] ~= '0' then succeed(set) end
  end
  if commits_after == '' then
    closed[#closed + 1] = token
  else
    redis.call('HSET', HOLDERS, token, commits_after)
    add(LEASES, lease_end, token)
  end
  return at
end

local at = 5
while ARGV[at] do at = commit(at) end
if #closed > 0 then close_groups(closed) end
if ARGV[2] == '0' then
  redis.call('HDEL', OFFERS, ARGV[1])
else
  make_offer(ARGV[1], ARGV[2], digits(NOW + ARGV[3]))
end
flush()
return { NOW, soonest_timer or 0, redis.call('EXISTS', TURNS), table.concat(outcomes) }
