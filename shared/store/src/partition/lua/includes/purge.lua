-- Removing a deleted workflow, a part at a time.
-- include: clock, keys, workflows, packed, groups, runs, size, changes, lanes, throttle, subscriptions, dedupe, history

local function purge_run(workflow, id)
  local key = RUN .. id
  unpack_run(id)
  local meta, ending, state = unpack(redis.call('HMGET', key, 'route', 'end', 'state'))
  if not meta then return end
  meta = load_meta(meta)
  charge(workflow.tenant, -charged_for(ending and select(4, read_end(ending)) or measure(key), state))
  if meta.batch then
    local batch = batch_key(workflow, meta.batch)
    redis.call('UNLINK', batch, batch .. ':runs', batch .. ':superseded', batch .. ':waiting')
  end
  if not ending then
    remove(LEASES, id)
    remove(TIMERS, 'run:' .. id)
    remove(sleepers_key(workflow.tenant), id)
    redis.call('HDEL', WATCHERS, id)
    if meta.lane then redis.call('UNLINK', lane_key(workflow, meta.lane)) end
    leave_throttle(workflow, meta, id)
    end_subscriptions(workflow.tenant, id, 'cancelled', '{}', '')
    if meta.flight then redis.call('DEL', seen_key(meta.flight)) end
  end
  redis.call('UNLINK', key, response_key(id))
end

-- Returns how much of the budget it used.
local function purge_workflow(workflow, budget)
  local done, key = 0, workflow.key
  local grouped = grouped_runs(workflow)[1]
  if grouped then
    dissolve_group(grouped.group_token)
    set_timer('purge:' .. workflow.id, NOW)
    return budget
  end
  for stage in pairs(STATUS_OF) do
    local scored = redis.call('ZPOPMIN', stage_key(workflow, stage), budget - done)
    for index = 1, #scored, 2 do purge_run(workflow, scored[index]) end
    done = done + #scored / 2
    if done >= budget then break end
  end
  if done >= budget or purge_seen(workflow, 4 * budget) then
    set_timer('purge:' .. workflow.id, NOW)
    return budget
  end
  local bytes = redis.call('HMGET', key, 'documentBytes', 'sampleBytes')
  charge(workflow.tenant, -(bytes[1] or 0) - (bytes[2] or 0))
  redis.call('ZREM', TIMERS, 'history:' .. workflow.id, 'offer:' .. workflow.id)
  redis.call('ZREM', TIMERS, 'debounce:' .. workflow.id, 'throttle:' .. workflow.id)
  redis.call('ZREM', history_key(workflow.tenant), workflow.id)
  redis.call('UNLINK', key, key .. ':revisions', key .. ':log', key .. ':lanes', key .. ':starts')
  redis.call('UNLINK', retried_key(workflow), key .. ':debounce', key .. ':debounced:due', key .. ':throttled:due')
  for stage in pairs(FINAL) do redis.call('UNLINK', ended_key(workflow, stage)) end
  return done
end
