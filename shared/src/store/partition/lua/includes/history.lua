-- Removing finished runs and deleted workflows. Each function does at most `budget` runs, and says how many it did.

local function unindex_run(workflow, id, state)
  append(removals, place_key(workflow, state.place), id)
  if state.batch then append(removals, batch_key(workflow, state.batch) .. ':runs', id) end
  charge(workflow, -state.bytes)
end

-- Until `keepResultFor` has passed, a run that leaves the history keeps its status and output.
local function trim_run(workflow, id, state)
  local key = run_key(id)
  if id == workflow.sample_run then
    redis.call('HSET', workflow.key, 'sample', redis.call('HGET', key, 'trigger'))
    redis.call('HDEL', workflow.key, 'sampleRun')
  end
  unindex_run(workflow, id, state)
  local left = state.finishedAt + workflow.keepResultFor - NOW
  if left <= 0 then return redis.call('UNLINK', key) end
  local payloads = { 'trigger' }
  for chunk = 1, state.chunks or 0 do payloads[chunk + 1] = digits(chunk) end
  call_in_slices('HDEL', key, payloads)
  if state.place == 'failed' then
    state.trimmed = true
    redis.call('HSET', key, 'state', cjson.encode(state))
  end
  redis.call('PEXPIRE', key, digits(left))
end

local function trim_place(workflow, place, most_kept, kept_for, budget)
  local key = place_key(workflow, place)
  local count = redis.call('ZCARD', key)
  if count == 0 then return 0 end
  local expired = redis.call('ZCOUNT', key, '-inf', digits((NOW - kept_for) * 1000))
  local surplus, trimmed, next_due = count - most_kept, 0, NOW
  -- One more than may go, which says when to come back.
  for index, id in ipairs(redis.call('ZRANGE', key, 0, math.min(math.max(surplus, expired), budget))) do
    local encoded = redis.call('HGET', run_key(id), 'state')
    local state = encoded and cjson.decode(encoded)
    if not state then
      append(removals, key, id)
    elseif index <= surplus or state.finishedAt + kept_for <= NOW then
      trim_run(workflow, id, state)
    else
      next_due = state.finishedAt + kept_for
      break
    end
    trimmed = index
  end
  if trimmed < count then set_timer('history:' .. workflow.id, next_due) end
  return trimmed
end

local function trim_history(workflow, budget)
  workflow.sample_run = redis.call('HGET', workflow.key, 'sampleRun')
  local done = trim_place(workflow, 'succeeded', workflow.keepSucceeded, workflow.keepSucceededFor, budget)
  for _, place in ipairs({ 'failed', 'cancelled' }) do
    done = done + trim_place(workflow, place, workflow.keepFailed, workflow.keepFailedFor, math.max(budget - done, 0))
  end
  return done
end

local function purge_run(workflow, id, state)
  unindex_run(workflow, id, state)
  append(removals, LEASES, id)
  append(removals, TIMERS, 'run:' .. id)
  if state.lane then append(removals, lane_key(workflow, state.lane), id) end
  if state.flight then redis.call('DEL', seen_key(state.flight)) end
  if state.batch then redis.call('DEL', batch_key(workflow, state.batch)) end
  redis.call('UNLINK', run_key(id))
end

local function purge_workflow(workflow, budget)
  local done = 0
  for place in pairs(STATUS_OF) do
    local key = place_key(workflow, place)
    for _, id in ipairs(redis.call('ZRANGE', key, 0, budget - done - 1)) do
      local state = redis.call('HGET', run_key(id), 'state')
      if state then purge_run(workflow, id, cjson.decode(state)) else append(removals, key, id) end
      done = done + 1
    end
    if done >= budget then
      set_timer('purge:' .. workflow.id, NOW)
      return done
    end
  end
  charge(workflow, -(redis.call('HGET', workflow.key, 'documentBytes') or 0))
  redis.call('ZREM', TIMERS, 'history:' .. workflow.id, 'offer:' .. workflow.id)
  local key = workflow.key
  redis.call('UNLINK', key, key .. ':revisions', key .. ':log', key .. ':lanes', key .. ':starts')
  return done
end
