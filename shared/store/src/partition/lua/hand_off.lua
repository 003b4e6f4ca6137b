-- Accepts events as a group that is already leased to a worker with free slots, and sends them to it. That skips the
-- queue, so it is done only while nothing is queued. An event that is not taken here is left to `accept.lua`, which
-- also says why it is refused.
-- Arguments: random hex digits for a token, its lease in ms, the number of events, then sets of events. A set is a
--   workflow, the text that its control has if the revision is current, its tenant, the three values that
--   `update_tenant` takes, the dedupe window in ms or '', and a count; then for each event its run id, packed run,
--   size, and fingerprint or ''. The size is negative if its trigger would make no useful sample.
-- Result: '1' or '0' for each event, or '' if no worker can take any.
-- include: clock, numbers, keys, tenants, changes, dedupe, groups, offers

local SET_ARGUMENTS, EVENT_ARGUMENTS = 8, 4
-- After a failover this call may run again and choose another worker, which must not get the same token.
local token = string.sub(ARGV[1], 1, 10) .. string.format('%06x', NOW_MICROS % 0x1000000)

local sets, keys, at = {}, {}, 4
while ARGV[at] do
  local first = at + SET_ARGUMENTS
  sets[#sets + 1], at = at, first + ARGV[first - 1] * EVENT_ARGUMENTS
  for event = first, at - 1, EVENT_ARGUMENTS do keys[#keys + 1] = RUN .. ARGV[event] end
end
if redis.call('EXISTS', unpack(keys)) > 0 then
  -- This call was sent before.
  for index, key in ipairs(keys) do keys[index] = redis.call('EXISTS', key) end
  return table.concat(keys)
end

if redis.call('EXISTS', TURNS) == 1 then return '' end
local worker, slots, offer_ends = choose_offer(tonumber(ARGV[3]))
if not worker or not has_room_for_group() then return '' end

local outcomes, stored, lines, message, taken, examined = {}, {}, {}, { token, digits(NOW), '' }, 0, 0

local function take_set(start)
  local first = start + SET_ARGUMENTS
  local id, current, tenant_id, quota, elsewhere, weight, window, count = unpack(ARGV, start, first - 1)
  local key = workflow_key(id)
  local control, order = unpack(redis.call('HMGET', key, 'control', 'order'))
  local is_current = control and string.find(control, current, 1, true)
  local tenant = is_current and update_tenant(tenant_id, quota, elsewhere, weight)
  local room = tenant and not tenant.is_suspended and tenant.quota - tenant.used or 0
  local line, remembered, bytes, sample_run = { id, tenant_id }, window ~= '' and {}, 0, nil
  order = math.max(tonumber(order) or 0, NOW_MICROS - 1)
  for event = first, first + count * EVENT_ARGUMENTS - 1, EVENT_ARGUMENTS do
    local run, size = ARGV[event], tonumber(ARGV[event + 2])
    local grown = bytes + math.abs(size) + RUN_OVERHEAD
    local is_taken = taken < slots and grown <= room
      and (not remembered or redis.call('SET', seen_key(ARGV[event + 3]), run, 'NX', 'PX', window))
    examined = examined + 1
    outcomes[examined] = is_taken and '1' or '0'
    if is_taken then
      taken, order, bytes = taken + 1, order + 1, grown
      stored[2 * taken - 1], stored[2 * taken], message[taken + 3] = keys[examined], ARGV[event + 1], ARGV[event + 1]
      line[#line + 1], line[#line + 2] = run, digits(order)
      if size > 0 then sample_run = run end
      if remembered then remembered[#remembered + 1] = ARGV[event + 3] end
    end
  end
  if bytes == 0 then return end
  lines[#lines + 1] = table.concat(line, ' ')
  charge(tenant_id, bytes)
  if remembered then list_seen({ id = id, key = key, tenant = tenant_id }, remembered, tonumber(window)) end
  note_admission(key, line[#line], sample_run)
end

for _, start in ipairs(sets) do take_set(start) end
if taken > 0 then
  message[3] = table.concat(lines, '\n')
  redis.call('MSET', unpack(stored))
  -- If the worker has gone, the lease ends at once and the runs are taken back.
  local is_heard = redis.call('SPUBLISH', hand_off_channel(worker), table.concat(message, '\0')) > 0
  open_group(token, message[3], digits(is_heard and NOW + ARGV[2] or NOW))
  make_offer(worker, is_heard and digits(slots - taken) or '0', offer_ends)
  flush()
end
return table.concat(outcomes)
