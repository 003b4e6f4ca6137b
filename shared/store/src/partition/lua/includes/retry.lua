-- Queueing a retry. Its hash comes ready made from `retry_preparation.rs`.
-- include: clock, numbers, keys, workflows, runs, changes, admit, format, archive

-- Reads a retry from the arguments at `at`: its metadata, the format that it needs, its size, the name and number of
-- its staged fields or '' and 0, and a count of the field names and values that follow. Also returns the index of the
-- next argument.
local function read_retry(at)
  local first, last = at + 6, at + 5 + tonumber(ARGV[at + 5])
  local retry = { meta = ARGV[at], format = ARGV[at + 1], bytes = #ARGV[at] + ARGV[at + 2], first = first, last = last }
  retry.staged = ARGV[at + 3] ~= '' and staged_key(ARGV[at + 3])
  retry.is_whole = not retry.staged or redis.call('HLEN', retry.staged) == tonumber(ARGV[at + 4])
  return retry, last + 1
end

-- A batch counts each record once, by its newest run.
local function supersede(run)
  if run.meta.batch_key and not run.state.superseded then
    if FINAL[run.stage] then
      count_in_batch(run.meta, run.stage, -1)
    else
      count_in_batch(run.meta, 'open', -1)
      redis.call('SADD', run.meta.batch_key .. ':superseded', run.id)
      redis.call('SREM', run.meta.batch_key .. ':waiting', run.id)
      -- Workers of format 1 do not know that set.
      raise_format(run.workflow, 2)
    end
  end
  if run.stage == 'failed' then add(retried_key(run.workflow), digits(NOW), run.id) end
  run.state.superseded = true
  save_state(run)
  hold(run)
end

local function queue_retry(old, id, retry)
  local newest = newest_retry(old)
  old.state.retriedBy, old.state.retriedAt = id, NOW
  supersede(newest)
  if newest ~= old then
    save_state(old)
    hold(old)
  end

  if retry.staged then
    redis.call('RENAME', retry.staged, RUN .. id)
    redis.call('PERSIST', RUN .. id)
  end
  local fields = { 'route', retry.meta }
  for index = retry.first, retry.last do fields[#fields + 1] = ARGV[index] end
  call_in_slices('HSET', RUN .. id, fields)
  raise_format(old.workflow, retry.format)
  enqueue(load_meta(retry.meta), id, retry.bytes)
end
