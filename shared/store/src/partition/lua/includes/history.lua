-- Removing finished runs, for their age, their number or their tenant's quota. They go in the order in which they
-- ended. A failure that has not been repaired goes only for its age. With a history database, they go once
-- they are written there.
-- include: clock, numbers, keys, workflows, tenants, packed, runs, changes, endings, archive

-- A caller that waits for a run reads a large result just after it is told.
local WATCHED_RESULT_KEPT_FOR = 2000
local LOOK_AGAIN_AT_OPEN_RETRY, LOOK_AGAIN_AT_FAILED_RETRY = 1000, 60000
local WORKFLOWS_PER_DROP = 20

local function charged_for(payload_bytes, state)
  return RUN_OVERHEAD + payload_bytes + (state and cjson.decode(state).signalBytes or 0)
end

local function keep_sample(workflow, id)
  redis.call('HSET', workflow.key, 'sample', (get_fields(id, 'trigger')), 'sampleOf', id)
  redis.call('HDEL', workflow.key, 'sampleRun')
  charge_for_samples(workflow)
end

local function first_ids(key, before, most)
  return most > 0 and redis.call('ZRANGEBYSCORE', key, '-inf', digits(before), 'LIMIT', 0, most) or {}
end

local function unlist(workflow, stage, ids, count)
  local sets = { stage_key(workflow, stage), ended_key(workflow, stage) }
  if stage == 'failed' then sets[3] = retried_key(workflow) end
  for _, key in ipairs(sets) do redis.call('ZREM', key, unpack(ids, 1, count)) end
end

-- Returns when a run ended, what it is charged and its metadata, or nothing if it is not in the history.
local function read_finished(workflow, stage, id, packed_text)
  if packed_text then
    local finished_at, bytes, route = string.match(packed_text, '^end\n%a+ (%d+) %d+ (%d+) \nroute\n([^\n]*)')
    return finished_at, RUN_OVERHEAD + bytes, load_meta(route)
  end
  -- A worker of format 1 may have trimmed a run, and left it in the sets that it does not know.
  if not redis.call('ZSCORE', stage_key(workflow, stage), id) then return end
  local ending, route, state = unpack(redis.call('HMGET', RUN .. id, 'end', 'route', 'state'))
  if not ending then return end
  local _, finished_at, _, bytes = read_end(ending)
  return finished_at, charged_for(bytes, state), load_meta(route)
end

-- Takes runs out of the history, and returns how many. They stay readable by id until `keepResultFor` after they
-- ended. With `for_room` they do not, and it stops as soon as the tenant has room.
local function discard(workflow, stage, ids, for_room)
  if #ids == 0 then return 0 end
  local tenant, sample_run = load_tenant(workflow.tenant), redis.call('HGET', workflow.key, 'sampleRun')
  local count, expiring_bytes, keys, gone = 0, 0, {}, {}
  for index, id in ipairs(ids) do keys[index] = RUN .. id end
  for index, packed_text in ipairs(packed_texts(keys)) do
    if for_room and tenant.used <= tenant.trim then break end
    local id = ids[index]
    local finished_at, charged, meta = read_finished(workflow, stage, id, packed_text)
    if finished_at then
      local readable_for = for_room and (meta.watcher and WATCHED_RESULT_KEPT_FOR or 0) or workflow.keepResultFor
      local is_recent = finished_at + readable_for > NOW
      if is_recent and for_room then break end
      if id == sample_run then keep_sample(workflow, id) end
      if meta.batch_key then remove(meta.batch_key .. ':runs', id) end
      if is_recent then
        redis.call('PEXPIREAT', keys[index], digits(finished_at + readable_for))
        expiring_bytes = expiring_bytes + charged
      else
        gone[#gone + 1] = keys[index]
        charge(tenant.id, -charged)
      end
    end
    count = index
  end
  if count == 0 then return 0 end
  if #gone > 0 then redis.call('UNLINK', unpack(gone)) end
  if expiring_bytes > 0 then refund_later(tenant.id, expiring_bytes, workflow.keepResultFor) end
  unlist(workflow, stage, ids, count)
  return count
end

-- Returns the failed runs that nothing needs any more, and how many it looked at. A dedupe key names the first run of
-- its record, so that run is needed for as long as its newest retry is open or has failed.
local function repaired_failures(workflow, before, most)
  local key, repaired = retried_key(workflow), {}
  local ids = first_ids(key, before, most)
  for _, id in ipairs(ids) do
    local run = load_run(id)
    local newest = run and newest_retry(run)
    if newest and not FINAL[newest.stage] then
      redis.call('ZADD', key, digits(NOW + LOOK_AGAIN_AT_OPEN_RETRY), id)
    elseif newest and is_unresolved(newest) then
      redis.call('ZADD', key, digits(NOW + LOOK_AGAIN_AT_FAILED_RETRY), id)
    else
      repaired[#repaired + 1] = id
    end
  end
  return repaired, #ids
end

-- Workers of format 1 do not list a run by when it ended. This lists some of those, newest first, and returns whether
-- more are left.
local function list_by_end(workflow, stage, budget)
  local key, ended, cursor = stage_key(workflow, stage), ended_key(workflow, stage), stage .. 'ListedTo'
  if redis.call('ZCARD', ended) >= redis.call('ZCARD', key) then return false end
  local before = redis.call('HGET', workflow.key, cursor) or '+inf'
  local scored = redis.call('ZREVRANGEBYSCORE', key, '(' .. before, '-inf', 'WITHSCORES', 'LIMIT', 0, budget)
  for index = 1, #scored, 2 do
    local run = load_run(scored[index])
    redis.call('ZADD', ended, 'NX', run and run.finished_at or 0, scored[index])
    if run and stage == 'failed' and (run.state.superseded or run.meta.test) then
      redis.call('ZADD', retried_key(workflow), 'NX', run.finished_at, run.id)
    end
  end
  local has_more = #scored == 2 * budget and redis.call('ZCARD', ended) < redis.call('ZCARD', key)
  redis.call('HDEL', workflow.key, cursor)
  if has_more then redis.call('HSET', workflow.key, cursor, scored[#scored]) end
  return has_more
end

-- Returns how many runs it handled, and when there will be more.
local function trim_stage(workflow, stage, most_kept, budget)
  if budget <= 0 or list_by_end(workflow, stage, budget) then return budget, NOW end
  local ended, lifetime = ended_key(workflow, stage), kept_for(workflow, stage)
  if is_archived(workflow, stage) then
    -- The timer is kept in case the database is turned off.
    return 0, redis.call('EXISTS', ended) == 1 and NOW + ARCHIVING_LAPSES_AFTER or math.huge
  end
  local done = discard(workflow, stage, first_ids(ended, NOW - lifetime, budget))
  local surplus, next_due = redis.call('ZCARD', stage_key(workflow, stage)) - most_kept, math.huge
  if surplus > 0 then
    -- A recent run must stay readable anyway, and deleting it later is cheaper than giving it an expiry now.
    local before, most = NOW - workflow.keepResultFor, math.min(surplus, budget - done)
    local candidates, ids, examined = stage == 'failed' and retried_key(workflow) or ended
    if stage == 'failed' then ids, examined = repaired_failures(workflow, before, most) end
    local count = discard(workflow, stage, ids or first_ids(ended, before, most))
    done = done + (examined or count)
    if count < surplus then
      next_due = math.max((lowest_score(candidates) or math.huge) + workflow.keepResultFor, NOW + HISTORY_DELAY)
    end
  end
  return done, done >= budget and NOW or math.min(next_due, (lowest_score(ended) or math.huge) + lifetime)
end

local function note_oldest_droppable(workflow)
  local oldest = math.min(lowest_score(ended_key(workflow, 'succeeded')) or math.huge,
    lowest_score(retried_key(workflow)) or math.huge)
  local key = history_key(workflow.tenant)
  if oldest == math.huge then return redis.call('ZREM', key, workflow.id) end
  redis.call('ZADD', key, digits(oldest), workflow.id)
end

-- `most_kept` has the number of runs to keep for each final stage. Returns how many runs it handled.
local function trim_history(workflow, most_kept, budget)
  local done, next_due = 0, math.huge
  for _, stage in ipairs({ 'succeeded', 'failed', 'cancelled' }) do
    -- Most workflows have only succeeded runs, and this is done every second for each that is active.
    if stage == 'succeeded' or redis.call('EXISTS', stage_key(workflow, stage), ended_key(workflow, stage)) > 0 then
      local count, due = trim_stage(workflow, stage, most_kept[stage], budget - done)
      done, next_due = done + count, math.min(next_due, due)
    end
  end
  if next_due < math.huge then set_timer('history:' .. workflow.id, next_due) end
  if is_archiving() then mark_unarchived(workflow.id, NOW) else note_oldest_droppable(workflow) end
  return done
end

-- Drops succeeded runs and repaired failures while the tenant is short of room. Returns how many runs it handled, and
-- how many of them it dropped.
local function drop_for_room(tenant, budget)
  local done, dropped = 0, 0
  if is_archiving() then return done, dropped end
  for _, id in ipairs(redis.call('ZRANGE', history_key(tenant.id), 0, WORKFLOWS_PER_DROP - 1)) do
    if tenant.used <= tenant.trim or done >= budget then break end
    local workflow = load_workflow(id)
    if workflow then
      local repaired, examined = repaired_failures(workflow, NOW, math.floor((budget - done) / 2))
      dropped = dropped + discard(workflow, 'failed', repaired, true)
      local succeeded = first_ids(ended_key(workflow, 'succeeded'), NOW, budget - done - examined)
      local count = discard(workflow, 'succeeded', succeeded, true)
      done, dropped = done + examined + count, dropped + count
      if #succeeded > 0 then redis.call('HSET', tenant.key, 'hadHistoryAt', digits(NOW)) end
      note_oldest_droppable(workflow)
    else
      redis.call('ZREM', history_key(tenant.id), id)
    end
  end
  return done, dropped
end
