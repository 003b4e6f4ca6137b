-- Making a failed run's retry.

local function is_resumable(run)
  return run.state.place == 'failed' and not run.state.test and not run.state.superseded and not run.state.trimmed
end

-- `resume` keeps the journal, the signals and the effect keys. `trigger`, if given, replaces the first run's.
local function queue_retry(old, id, lane, resume, trigger)
  local head = cjson.decode(redis.call('HGET', old.key, 'head'))
  head.source, head.retryOf, head.traceparent = 'retry', old.id, nil
  head.effectRoot = resume and (head.effectRoot or old.id) or nil
  head.inherited = resume and old.state.chunks or nil

  local newest = newest_of_chain(old)
  count_in_batch(newest, newest.stored_place, -1)
  touch(newest)
  newest.state.superseded = true
  touch(old)
  old.state.retriedBy, old.state.retriedAt = id, NOW

  local state = { lane = lane, batch = old.state.batch }
  if not resume then
    return admit(old.workflow, id, cjson.encode(head), redis.call('HGET', old.key, 'trigger'), state)
  end
  state.chunks, state.signals = old.state.chunks, old.state.signals
  local run = create_run(old.workflow, id, cjson.encode(head), state)
  redis.call('COPY', old.key, run.key)
  redis.call('HDEL', run.key, 'result', 'output')
  charge_run(run, old.state.bytes - RUN_OVERHEAD)
  if trigger then write(run, 'trigger', trigger) end
  use_room(run)
  join_queue(run)
end
