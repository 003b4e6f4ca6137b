-- Making a failed run's retry.
-- include: clock, keys, runs, changes, admit

local function is_resumable(run)
  return run.stage == 'failed' and not run.meta.test and not run.state.superseded and is_in_history(run)
end

-- A batch counts each record once, by its newest run.
local function supersede(run)
  if run.meta.batch_key and FINAL[run.stage] and not run.state.superseded then
    count_in_batch(run.meta, run.stage, -1)
  end
  run.state.superseded = true
  save_state(run)
end

-- `resume` keeps the journal, the signals and the effect keys. `trigger`, if given, replaces the first run's.
local function queue_retry(old, id, lane, resume, trigger)
  local newest = newest_retry(old)
  old.state.retriedBy, old.state.retriedAt = id, NOW
  supersede(newest)
  if newest ~= old then save_state(old) end

  local workflow = old.workflow
  local fields = { workflow = workflow.id, revision = workflow.revision, lane = lane, batch = old.meta.batch }
  local meta = load_meta(cjson.encode(fields))
  local head = cjson.decode(redis.call('HGET', old.key, 'head'))
  head.source, head.retryOf, head.traceparent = 'retry', old.id, nil
  head.effectRoot = resume and (head.effectRoot or old.id) or nil
  head.handovers = resume and (head.handovers or {}) or nil
  if not resume then return admit(id, meta, cjson.encode(head), redis.call('HGET', old.key, 'trigger')) end

  local corrected = trigger ~= nil and trigger ~= redis.call('HGET', old.key, 'trigger')
  table.insert(head.handovers, { chunks = select(2, measure(old.key)), corrected = corrected })
  local key, state = RUN .. id, { signals = old.state.signals, signalBytes = old.state.signalBytes }
  redis.call('COPY', old.key, key)
  redis.call('HDEL', key, 'result', 'output', 'end')
  redis.call('HSET', key, 'route', meta.text, 'head', cjson.encode(head), 'state', cjson.encode(state))
  if corrected then redis.call('HSET', key, 'trigger', trigger) end
  enqueue(meta, id, measure(key) + (state.signalBytes or 0))
end
