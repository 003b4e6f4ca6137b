-- Accepts events as a group that is already leased to a worker with free slots, and sends them to it. That skips the
-- queue, so it is done only while nothing is queued. Events come in sets, each for one workflow. A set that cannot be
-- taken whole is left to `accept.lua`, which says of each event why.
-- Arguments: the two of `resends.lua`, random hex digits for a token, its lease in ms, the number of events, then sets.
--   A set is its workflow's key, the text that the control there has if the revision is current, its tenant's key, the
--   most bytes that may be stored under that or '', the runs' bytes, the run to be the sample or '', the set's line of
--   the group without its BASE, the dedupe window in ms or '', and a count. Each run's key and packed text follow, and
--   then with a window their fingerprints.
-- Result: '1' or '0' for each set, or '' if no worker can take any.
-- include: clock, numbers, keys, workflows, format, changes, dedupe, groups, offers, resends

local FIRST_SET, SET_ARGUMENTS, MESSAGE_HEAD = 6, 9, 3

-- Keeps the dedupe keys of all the runs, or of none if one of them is a duplicate.
local function remember(line, first, count, window)
  local workflow_id, tenant_id = string.match(line, '^(%S+) (%S+)')
  local fingerprints, keys = { unpack(ARGV, first + 2 * count, first + 3 * count - 1) }, {}
  for index, fingerprint in ipairs(fingerprints) do
    local key, id = seen_key(fingerprint), string.sub(ARGV[first + 2 * index - 2], #RUN + 1)
    if not redis.call('SET', key, id, 'NX', 'PX', window) then
      if #keys > 0 then redis.call('DEL', unpack(keys)) end
      return false
    end
    keys[index] = key
  end
  list_seen({ id = workflow_id, key = workflow_key(workflow_id), tenant = tenant_id }, fingerprints, tonumber(window))
  return true
end

-- The message is the token, the time, the members, and then each run's key and text.
local message, length, lines, grown_tenants = { '', '', '' }, MESSAGE_HEAD, {}, {}
local worker, slots, offer_ends

local function take_set(start)
  local first = start + SET_ARGUMENTS
  local key, current, tenant, room, bytes, sample_run, line, window, count = unpack(ARGV, start, first - 1)
  local stored = redis.call('HMGET', key, 'control', 'order')
  count = tonumber(count)
  if count > slots or not stored[1] or not string.find(stored[1], current, 1, true) then return '0' end
  local used = redis.call('HINCRBY', tenant, 'bytes', bytes)
  if (room ~= '' and used > tonumber(room)) or (window ~= '' and not remember(line, first, count, window)) then
    redis.call('HINCRBY', tenant, 'bytes', '-' .. bytes)
    return '0'
  end
  if is_quota_check_due(used, tonumber(bytes)) then grown_tenants[string.match(line, ' (%S+)')] = tonumber(bytes) end
  if string.find(stored[1], '"format":1,', 1, true) then allow_packed_runs(load_workflow(string.match(line, '%S+'))) end

  local base = math.max(tonumber(stored[2]) or 0, NOW_MICROS - 1)
  note_admission(key, digits(base + count), sample_run ~= '' and sample_run)
  lines[#lines + 1] = string.format('%d %s', base, line)
  for index = first, first + 2 * count - 1 do
    length = length + 1
    message[length] = ARGV[index]
  end
  slots = slots - count
  return '1'
end

local function send()
  local token = group_token(ARGV[3])
  message[1], message[2], message[3] = token, digits(NOW), table.concat(lines, '\n')
  redis.call('MSET', unpack(message, MESSAGE_HEAD + 1))
  -- If the worker has gone, the lease ends at once and the runs are taken back.
  local is_heard = redis.call('SPUBLISH', hand_off_channel(worker), table.concat(message, '\0')) > 0
  open_group(token, message[3], digits(is_heard and NOW + ARGV[4] or NOW))
  make_offer(worker, is_heard and digits(slots) or '0', offer_ends)
  for id, grown in pairs(grown_tenants) do check_quota(id, grown) end
  flush()
end

return once_for_each_call(function()
  if redis.call('EXISTS', TURNS) == 1 then return '' end
  worker, slots, offer_ends = choose_offer(tonumber(ARGV[5]))
  if not worker or not has_room_for_group() then return '' end
  local outcomes, at = {}, FIRST_SET
  while ARGV[at] do
    local first = at + SET_ARGUMENTS
    local window, count = ARGV[first - 2], ARGV[first - 1]
    outcomes[#outcomes + 1] = take_set(at)
    at = first + count * (window == '' and 2 or 3)
  end
  if #lines > 0 then send() end
  return table.concat(outcomes)
end)
