-- Removes runs whose rows are committed, unless they have changed since they were taken.
-- Arguments: the lease, then for each workflow its id, its revision as it was written or 0 if it was deleted, and a
--   count of runs. Each run is its id, its stage, its batch or '', and what it is charged.
-- Result: none.
-- include: numbers, keys, workflows, changes, archive, history

local RUN_ARGUMENTS = 4
local lease = tonumber(ARGV[1])

local function release(workflow, stage, starts)
  local ids, keys, freed = {}, {}, 0
  for index, at in ipairs(starts) do ids[index] = ARGV[at] end
  local scores = redis.call('ZMSCORE', ended_key(workflow, stage), unpack(ids))
  local sample_run, count = redis.call('HGET', workflow.key, 'sampleRun'), 0
  for index, at in ipairs(starts) do
    if tonumber(scores[index]) == lease then
      local id, batch = ARGV[at], ARGV[at + 2]
      if id == sample_run then keep_sample(workflow, id) end
      if batch ~= '' then remove(batch_key(workflow, batch) .. ':runs', id) end
      count, freed = count + 1, freed + ARGV[at + 3]
      ids[count], keys[count] = id, RUN .. id
    end
  end
  if count == 0 then return end
  redis.call('UNLINK', unpack(keys))
  unlist(workflow, stage, ids, count)
  charge(workflow.tenant, -freed)
end

local at = 2
while ARGV[at] do
  local id, revision, count = ARGV[at], tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
  local workflow, by_stage = load_workflow(id), {}
  for start = at + 3, at + 2 + count * RUN_ARGUMENTS, RUN_ARGUMENTS do
    table.insert(list_of(by_stage, ARGV[start + 1]), start)
  end
  for stage, starts in pairs(workflow and by_stage or {}) do release(workflow, stage, starts) end
  -- An edit or a deletion that came meanwhile is still to be written.
  if (workflow and workflow.revision or 0) == revision then
    local due = workflow and next_to_archive(workflow)
    if due then redis.call('ZADD', UNARCHIVED, digits(due), id) else redis.call('ZREM', UNARCHIVED, id) end
  end
  at = at + 3 + count * RUN_ARGUMENTS
end
flush()
