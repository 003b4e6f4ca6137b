-- Accepts events: dedupes, stores and queues each.
-- Arguments: the two of `resends.lua`, then sets of events. A set is the admission limits, a count, the runs' metadata,
--   how to dedupe ('' for not at all, 'flight' until the run ends, or a window in ms), whether to look for failed runs
--   and whether to pack the new ones; then for each event its run id, head, trigger and fingerprint or ''.
-- Result: a line for each event: 'accepted', 'stale', 'backlog', 'quota', 'duplicate RUN', or 'failed RUN'
--   for a duplicate whose newest run can be resumed.
-- include: clock, numbers, keys, format, runs, packed, changes, admit, dedupe, resends

local SET_ARGUMENTS, EVENT_ARGUMENTS = ADMISSION_ARGUMENTS + 5, 4
local packed = {}

local function duplicate_of(first, finds_failed)
  local run = finds_failed and load_run(first)
  run = run and newest_retry(run)
  return run and awaits_retry(run) and 'failed ' .. run.id or 'duplicate ' .. first
end

local function accept(set, at)
  local id, trigger, workflow = ARGV[at], ARGV[at + 2], set.workflow
  if not workflow then return 'stale' end
  local refused = refusal_reason(workflow, #trigger)
  if set.dedupe ~= '' then
    local seen = seen_key(ARGV[at + 3])
    local first
    if refused then
      first = redis.call('GET', seen)
    elseif set.dedupe == 'flight' then
      first = redis.call('SET', seen, id, 'NX', 'GET')
    else
      first = redis.call('SET', seen, id, 'NX', 'GET', 'PX', set.dedupe)
      if not first then set.remembered[#set.remembered + 1] = ARGV[at + 3] end
    end
    if first then return duplicate_of(first, set.redo) end
  end
  if refused then return refused end
  local meta, head = set.meta, ARGV[at + 1]
  if set.packs then
    allow_packed_runs(workflow)
    packed[#packed + 1], packed[#packed + 2] = RUN .. id, pack_new_run(meta.text, head, trigger)
    enqueue(meta, id, #meta.text + #head + #trigger)
  else
    admit(id, meta, head, trigger)
  end
  if is_useful_sample(trigger) then workflow.newest_run = id end
  return 'accepted'
end

-- The window ends when the dedupe key of the batch's first record expires. A batch id that is used again after that
-- gets a new window.
local function open_redo_window(batch, length)
  local ends = tonumber(redis.call('HGET', batch, 'redoUntil')) or 0
  if ends <= NOW then redis.call('HSET', batch, 'redoUntil', digits(NOW + length)) end
end

return once_for_each_call(function()
  local outcomes, admitted_to, at = {}, {}, 3
  while ARGV[at] do
    local workflow = open_admission(at)
    local count, meta, dedupe, redoes, packs = unpack(ARGV, at + ADMISSION_ARGUMENTS, at + SET_ARGUMENTS - 1)
    local set = { workflow = workflow, meta = load_meta(meta), dedupe = dedupe, remembered = {} }
    set.redo, set.packs, at = redoes == '1', packs == '1', at + SET_ARGUMENTS
    for _ = 1, tonumber(count) do
      outcomes[#outcomes + 1] = accept(set, at)
      at = at + EVENT_ARGUMENTS
    end
    if #set.remembered > 0 then
      list_seen(workflow, set.remembered, tonumber(dedupe))
      if set.meta.batch_key then open_redo_window(set.meta.batch_key, dedupe) end
    end
    if workflow then admitted_to[workflow] = true end
  end
  for workflow in pairs(admitted_to) do close_admission(workflow, workflow.newest_run) end
  if #packed > 0 then redis.call('MSET', unpack(packed)) end
  flush()
  return table.concat(outcomes, '\n')
end)
