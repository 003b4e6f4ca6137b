-- Takes finished runs to write them to the history database. Workflows take turns.
-- Arguments: for how long, in ms. Large runs make that longer.
-- Result: {the lease, which is the score that the runs now have; whether more are due; {deleted workflow, ...};
--   {{workflow, its control JSON, {run, ...}}, ...}}. A run is the lines of its fields and values, which also have
--   its 'id' and what it is 'charged'. A large run has no payloads there, and has 'partial'.
-- include: clock, numbers, keys, workflows, packed, runs, archive, history

local MAX_WORKFLOWS, MAX_RUNS, MAX_BYTES, MAX_WHOLE_BYTES = 200, 500, 2 * 1024 * 1024, 256 * 1024
local BYTES_WRITTEN_PER_MS = 1000
local room, bytes = MAX_RUNS, 0

local function read(id)
  local text, ending, state = packed_texts({ RUN .. id })[1]
  if text then
    ending = string.match(text, '^end\n([^\n]*)')
  else
    ending, state = unpack(redis.call('HMGET', RUN .. id, 'end', 'state'))
  end
  if not ending then return nil end
  local stage, _, order, size = read_end(ending)
  local charged = charged_for(size, state)
  local is_whole = charged <= MAX_WHOLE_BYTES
  local lines = text and { text } or is_whole and redis.call('HGETALL', RUN .. id)
    or { 'partial', digits(charged) .. ' 0' }
  lines[#lines + 1] = 'id\n' .. id .. '\nstatus\n' .. stage .. '\norder\n' .. order .. '\ncharged\n' .. digits(charged)
  room, bytes = room - 1, bytes + charged
  return table.concat(lines, '\n')
end

local function has_room() return room > 0 and bytes < MAX_BYTES end

local taken = {}

local function take(workflow, stage, texts)
  local ids = {}
  for _, id in ipairs(first_ids(ended_key(workflow, stage), NOW, room)) do
    if not has_room() then break end
    local text = read(id)
    if text then texts[#texts + 1], ids[#ids + 1] = text, id else unlist(workflow, stage, { id }, 1) end
  end
  if #ids > 0 then taken[ended_key(workflow, stage)] = ids end
end

local due = redis.call('ZRANGEBYSCORE', UNARCHIVED, '-inf', NOW, 'LIMIT', 0, MAX_WORKFLOWS)
local deleted, found = {}, {}
for _, id in ipairs(due) do
  if not has_room() then break end
  local workflow, texts = load_workflow(id), {}
  if workflow then
    -- Failures go first, so that a stream of succeeded runs does not keep them waiting.
    for _, stage in ipairs({ 'failed', 'cancelled', 'succeeded' }) do
      if is_archived(workflow, stage) then take(workflow, stage, texts) end
    end
    found[#found + 1] = { id, redis.call('HGET', workflow.key, 'control'), texts }
  else
    deleted[#deleted + 1] = id
  end
end

local lease_end = NOW + ARGV[1] + math.floor(bytes / BYTES_WRITTEN_PER_MS)
local lease = digits(lease_end) .. '.5'
for key, ids in pairs(taken) do
  local scored = {}
  for index, id in ipairs(ids) do scored[2 * index - 1], scored[2 * index] = lease, id end
  redis.call('ZADD', key, unpack(scored))
end
for _, id in ipairs(deleted) do redis.call('ZADD', UNARCHIVED, digits(lease_end), id) end
for _, entry in ipairs(found) do
  redis.call('ZADD', UNARCHIVED, digits(next_to_archive(load_workflow(entry[1])) or lease_end), entry[1])
end
return { lease, (#due == MAX_WORKFLOWS or not has_room()) and 1 or 0, deleted, found }
