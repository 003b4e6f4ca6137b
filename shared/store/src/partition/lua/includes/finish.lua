-- Finishing a run. Every run that succeeds, fails or is cancelled goes through `finish`, unless it succeeds in its
-- group. `write_set` in `commit_groups.lua` does for those the part of this that applies to them.
-- include: numbers, keys, workflows, size, runs, changes, lanes, throttle, outbox, subscriptions, endings

local NOW_TEXT = ' ' .. NOW_DIGITS .. ' '

-- Returns whether a newer run of the same record has taken this one's place in its batch's counts.
local function leave_superseded(run)
  local meta = run.meta
  if meta.superseded_key == nil then
    local key = meta.batch_key .. ':superseded'
    meta.superseded_key = redis.call('EXISTS', key) == 1 and key
  end
  return meta.superseded_key and redis.call('SREM', meta.superseded_key, run.id) == 1
end

local function leave_debounce(run)
  local key, field = run.workflow.key, run.meta.debounce
  if run.stage == 'debounced' then redis.call('ZREM', key .. ':debounced:due', run.id) end
  local newest = redis.call('HGET', key .. ':debounce', field)
  if newest and string.sub(newest, 1, #run.id) == run.id then redis.call('HDEL', key .. ':debounce', field) end
end

-- `details` is 'BYTES ERROR_CODE', where BYTES includes the result. Further arguments are more fields and values to
-- write to the run's hash.
local function finish(run, status, result, spilled_output, details, ...)
  local meta, workflow = run.meta, run.workflow
  if meta.lane and run.stage ~= 'debounced' then leave_lane(run) end
  if meta.debounce then leave_debounce(run) end
  if run.stage == 'throttled' then leave_throttle(workflow, meta, run.id) end
  -- Only format 2 has children and subscriptions.
  if workflow.format > 1 then end_subscriptions(workflow.tenant, run.id, status, result, spilled_output) end
  if status == 'failed' and not (meta.test or meta.unreported) then
    post(workflow.tenant, 'failure ' .. run.id, table.concat({ workflow.id, NOW_DIGITS, result }, '\n'))
  end
  if meta.flight then redis.call('DEL', seen_key(meta.flight)) end
  if meta.batch_key and not leave_superseded(run) then
    count_in_batch(meta, 'open', -1)
    count_in_batch(meta, status, 1)
  end
  if not meta.test then increment(workflow.key, status, 1) end
  if meta.repairs and status == 'succeeded' then increment(workflow.key, 'repaired', meta.repairs) end
  move(run, status)
  add(ended_key(workflow, status), NOW_DIGITS, run.id)
  if meta.test and status == 'failed' then add(retried_key(workflow), NOW_DIGITS, run.id) end
  redis.call('HSET', run.key, 'result', result, 'end', status .. NOW_TEXT .. run.order .. ' ' .. details, ...)
  if spilled_output ~= '' then redis.call('HSET', run.key, 'output', spilled_output) end
  charge(workflow.tenant, #result + #spilled_output)
  notify_watchers(run, status, (#result <= LARGEST_NOTICE and spilled_output == '') and result or '')
  schedule_trim(workflow.id, workflow.tenant)
end

local function finish_without_worker(run, status, result, error_code)
  prepare_to_change(run)
  finish(run, status, result, '', digits(measure(run.key) + #result) .. ' ' .. error_code)
end
