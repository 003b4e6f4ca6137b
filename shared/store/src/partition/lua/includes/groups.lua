-- Packed runs that a worker got together share one lease. They are a group, and are in no `running` set.
--
-- LEASES and HOLDERS have the group under its token, as they would a run. Its entry in HOLDERS counts its commits.
-- GROUPS has a line for each of its workflows: 'WORKFLOW TENANT', and then ' RUN ORDER' for each run. That text never
-- changes, so a run is still in the group only if it is packed and has not ended.
--
-- All that a group can do is to record steps and succeed. For anything else it is dissolved: its runs are unpacked, and
-- each gets a lease of its own under the same token.
-- include: keys, packed

-- Finding a run or a workflow in the groups goes through all of them.
local MAX_GROUPS = 256
local live_groups

local function has_room_for_group() return redis.call('HLEN', GROUPS) < MAX_GROUPS end

local function is_group(lease) return not string.find(lease, '-', 1, true) end

local function open_group(token, members, lease_end)
  redis.call('HSET', GROUPS, token, members)
  redis.call('HSET', HOLDERS, token, '0')
  redis.call('ZADD', LEASES, lease_end, token)
end

local function close_groups(tokens)
  redis.call('HDEL', GROUPS, unpack(tokens))
  redis.call('HDEL', HOLDERS, unpack(tokens))
  redis.call('ZREM', LEASES, unpack(tokens))
  live_groups = nil
end

-- Calls `visit` with the token and the rest of the line, for each place where the groups have this run or workflow.
local function search_groups(id, visit)
  live_groups = live_groups or redis.call('HGETALL', GROUPS)
  for index = 2, #live_groups, 2 do
    local members = live_groups[index]
    local _, last = string.find(members, id, 1, true)
    while last do
      visit(live_groups[index - 1], string.match(members, '^[^\n]*', last + 1))
      _, last = string.find(members, id, last + 1, true)
    end
  end
end

-- Returns the run's order and its group's token.
local function find_in_groups(id)
  local order, group
  search_groups(id, function(token, rest) order, group = string.match(rest, '%d+'), token end)
  return order, group
end

-- Returns the tokens of the groups that have had runs of the workflow.
local function groups_with(workflow)
  local tokens = {}
  search_groups(workflow.id, function(token) tokens[#tokens + 1] = token end)
  return tokens
end

-- Returns {id, order} for each of the workflow's runs that is running in a group. The text of one that has ended
-- begins with `end`.
local function grouped_runs(workflow)
  local found = {}
  search_groups(workflow.id, function(_, rest)
    for id, order in string.gmatch(string.match(rest, '^ %S+(.*)'), ' (%S+) (%d+)') do
      local key = RUN .. id
      if redis.call('TYPE', key).ok == 'string' and redis.call('GETRANGE', key, 0, 4) == 'route' then
        found[#found + 1] = { id = id, order = tonumber(order) }
      end
    end
  end)
  return found
end

-- Returns how many runs the group had, or 0 if there is no such group.
local function dissolve_group(token)
  local members, count = redis.call('HGET', GROUPS, token), 0
  if not members then return count end
  local lease_end, leases, holders = redis.call('ZSCORE', LEASES, token), {}, {}
  for workflow_id, scored in string.gmatch(members, '(%S+) %S+([^\n]+)') do
    local running = {}
    for id, order in string.gmatch(scored, ' (%S+) (%d+)') do
      local fields = packed_fields(id)
      if fields and not fields['end'] then
        local chunks = 0
        while fields[tostring(chunks + 1)] do chunks = chunks + 1 end
        unpack_run(id)
        running[#running + 1], running[#running + 2] = order, id
        leases[#leases + 1], leases[#leases + 2] = lease_end, id
        holders[#holders + 1], holders[#holders + 2] = id, chunks > 0 and token .. chunks or token
      end
      count = count + 1
    end
    if #running > 0 then redis.call('ZADD', workflow_key(workflow_id) .. ':running', unpack(running)) end
  end
  if #leases > 0 then
    redis.call('ZADD', LEASES, unpack(leases))
    redis.call('HSET', HOLDERS, unpack(holders))
  end
  close_groups({ token })
  return count
end
