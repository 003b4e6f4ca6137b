-- Removing finished runs and deleted workflows. Each function handles at most `budget` runs and returns the count.
-- include: clock, numbers, keys, workflows, runs, changes, lanes, finish

local function charged_for(payload_bytes, state)
  return RUN_OVERHEAD + payload_bytes + (state and cjson.decode(state).signalBytes or 0)
end

local function keep_sample(workflow, key)
  redis.call('HSET', workflow.key, 'sample', redis.call('HGET', key, 'trigger'))
  redis.call('HDEL', workflow.key, 'sampleRun')
end

-- A run that is trimmed from the history stays readable by id until `keepResultFor` after it finished.
local function trim_stage(workflow, stage, most_kept, kept_for, budget)
  local index_key = stage_key(workflow, stage)
  local count = redis.call('ZCARD', index_key)
  if count == 0 then return 0 end
  local expired = redis.call('ZCOUNT', index_key, '-inf', digits((NOW - kept_for) * 1000))
  -- A recent run must stay readable anyway, and deleting it later is cheaper than giving it an expiry now.
  local old_enough = redis.call('ZCOUNT', index_key, '-inf', digits((NOW - workflow.keepResultFor) * 1000))
  local surplus = math.min(count - most_kept, old_enough)
  local trimmed, expiring_bytes, next_due, gone = 0, 0, NOW, {}
  -- This reads one run more than it may trim, to learn when the next trim is due.
  for index, id in ipairs(redis.call('ZRANGE', index_key, 0, math.min(math.max(surplus, expired), budget))) do
    local key = RUN .. id
    local fields = redis.call('HMGET', key, 'end', 'route', 'state')
    if fields[1] then
      local _, finished_at, _, bytes = read_end(fields[1])
      if index > surplus and finished_at + kept_for > NOW then
        next_due = count - trimmed > most_kept and NOW + HISTORY_DELAY or finished_at + kept_for
        break
      end
      if id == workflow.sample_run then keep_sample(workflow, key) end
      local batch = load_meta(fields[2]).batch_key
      if batch then remove(batch .. ':runs', id) end
      local readable_until = finished_at + workflow.keepResultFor
      if readable_until > NOW then
        redis.call('PEXPIREAT', key, digits(readable_until))
        expiring_bytes = expiring_bytes + charged_for(bytes, fields[3])
      else
        gone[#gone + 1] = key
        charge(workflow.tenant, -charged_for(bytes, fields[3]))
      end
    end
    trimmed = index
  end
  if #gone > 0 then redis.call('UNLINK', unpack(gone)) end
  if trimmed > 0 then redis.call('ZREMRANGEBYRANK', index_key, 0, trimmed - 1) end
  if expiring_bytes > 0 then refund_later(workflow.tenant, expiring_bytes, workflow.keepResultFor) end
  if trimmed < count then set_timer('history:' .. workflow.id, next_due) end
  return trimmed
end

local function trim_history(workflow, budget)
  workflow.sample_run = redis.call('HGET', workflow.key, 'sampleRun')
  local done = trim_stage(workflow, 'succeeded', workflow.keepSucceeded, workflow.keepSucceededFor, budget)
  for _, stage in ipairs({ 'failed', 'cancelled' }) do
    done = done + trim_stage(workflow, stage, workflow.keepFailed, workflow.keepFailedFor, math.max(budget - done, 0))
  end
  return done
end

local function purge_run(workflow, id)
  local key = RUN .. id
  local meta, ending, state = unpack(redis.call('HMGET', key, 'route', 'end', 'state'))
  if not meta then return end
  meta = load_meta(meta)
  charge(workflow.tenant, -charged_for(ending and select(4, read_end(ending)) or measure(key), state))
  if meta.batch then
    local batch = batch_key(workflow, meta.batch)
    redis.call('UNLINK', batch, batch .. ':runs', batch .. ':superseded')
  end
  if not ending then
    remove(LEASES, id)
    remove(TIMERS, 'run:' .. id)
    redis.call('HDEL', WATCHERS, id)
    if meta.lane then redis.call('UNLINK', lane_key(workflow, meta.lane)) end
    if meta.flight then redis.call('DEL', seen_key(meta.flight)) end
  end
  redis.call('UNLINK', key)
end

local function purge_workflow(workflow, budget)
  local done = 0
  for stage in pairs(STATUS_OF) do
    local scored = redis.call('ZPOPMIN', stage_key(workflow, stage), budget - done)
    for index = 1, #scored, 2 do purge_run(workflow, scored[index]) end
    done = done + #scored / 2
    if done >= budget then
      set_timer('purge:' .. workflow.id, NOW)
      return done
    end
  end
  charge(workflow.tenant, -(redis.call('HGET', workflow.key, 'documentBytes') or 0))
  redis.call('ZREM', TIMERS, 'history:' .. workflow.id, 'offer:' .. workflow.id)
  local key = workflow.key
  redis.call('UNLINK', key, key .. ':revisions', key .. ':log', key .. ':lanes', key .. ':starts')
  return done
end
