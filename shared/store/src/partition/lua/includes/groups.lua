-- Packed runs that a worker got together share one lease. They are a group, and are in no `running` set.
--
-- LEASES has the group under its token, as it would a run. GROUPS has two fields for it:
--   TOKEN     its members, in lines of 'BASE WORKFLOW TENANT RUN OFFSET RUN OFFSET ...'.
--             A run's order is BASE + OFFSET.
--   TOKEN:    its state, 'COMMITS ENDED'. ENDED has a '1' in the place of each member that has ended.
--
-- All that a group can do is to record steps and succeed. For anything else it is dissolved: its runs are unpacked, and
-- each gets a lease of its own under the same token.
-- include: clock, numbers, keys, packed

-- Finding a run or a workflow in the groups goes through all of them.
local MAX_GROUPS = 256
local NEW_GROUP_STATE = '0 '
local live_groups

local function has_room_for_group() return redis.call('HLEN', GROUPS) < 2 * MAX_GROUPS end

local function is_group(lease) return not string.find(lease, '-', 1, true) end

-- A call can run twice, after a failover or when the network delivers it late. Its two groups must not share a token.
local function group_token(random_hex) return string.format('%.10s%06x', random_hex, NOW_MICROS % 0x1000000) end

local function open_group(token, members, lease_end)
  redis.call('HSET', GROUPS, token, members, token .. ':', NEW_GROUP_STATE)
  redis.call('ZADD', LEASES, lease_end, token)
end

local function close_groups(tokens)
  local fields = {}
  for index, token in ipairs(tokens) do fields[2 * index - 1], fields[2 * index] = token, token .. ':' end
  redis.call('HDEL', GROUPS, unpack(fields))
  redis.call('ZREM', LEASES, unpack(tokens))
  live_groups = nil
end

-- Its next commit is then refused, which dissolves it.
local function fence_group(token)
  redis.call('HSET', GROUPS, token .. ':', 'fenced' .. redis.call('HGET', GROUPS, token .. ':'))
end

-- Returns {id, order, workflow, group_token} for each run that is still in the group.
local function open_members(token, members, state)
  local found, place = {}, string.find(state, ' ', 1, true)
  for base, workflow, runs in string.gmatch(members, '(%d+) (%S+) %S+([^\n]+)') do
    for id, offset in string.gmatch(runs, ' (%S+) (%d+)') do
      place = place + 1
      if string.sub(state, place, place) ~= '1' then
        found[#found + 1] = { id = id, order = base + offset, workflow = workflow, group_token = token }
      end
    end
  end
  return found
end

-- Returns the runs in groups whose `field` is `id`, which is a run's or a workflow's.
local function search_groups(field, id)
  if not live_groups then
    local flat = redis.call('HGETALL', GROUPS)
    live_groups = {}
    for index = 1, #flat, 2 do live_groups[flat[index]] = flat[index + 1] end
  end
  local found = {}
  for token, members in pairs(live_groups) do
    local is_named = string.find(members, id, 1, true)
    for _, run in ipairs(is_named and open_members(token, members, live_groups[token .. ':']) or {}) do
      if run[field] == id then found[#found + 1] = run end
    end
  end
  return found
end

local function grouped_runs(workflow) return search_groups('workflow', workflow.id) end

-- Returns how many runs the group had, or 0 if there is no such group.
local function dissolve_group(token)
  local members, state = unpack(redis.call('HMGET', GROUPS, token, token .. ':'))
  if not members then return 0 end
  local lease_end, runs = redis.call('ZSCORE', LEASES, token), open_members(token, members, state)
  local running, leases, holders = {}, {}, {}
  for index, run in ipairs(runs) do
    local fields, chunks, scored = packed_fields(run.id) or {}, 0, running[run.workflow] or {}
    while fields[tostring(chunks + 1)] do chunks = chunks + 1 end
    unpack_run(run.id)
    running[run.workflow], scored[#scored + 1], scored[#scored + 2] = scored, digits(run.order), run.id
    leases[2 * index - 1], leases[2 * index] = lease_end, run.id
    holders[2 * index - 1], holders[2 * index] = run.id, chunks > 0 and token .. chunks or token
  end
  for id, scored in pairs(running) do redis.call('ZADD', workflow_key(id) .. ':running', unpack(scored)) end
  redis.call('ZADD', LEASES, unpack(leases))
  redis.call('HSET', HOLDERS, unpack(holders))
  close_groups({ token })
  return #runs
end
