-- One page of a workflow's runs, newest first. It may be short, when a batch has few runs of the status or
-- errors are long.
-- Arguments: workflow, a status or '', a batch or '', the order to start before, how many.
-- Result: {the order to go on before or '', {{run, its fields and values without payloads}, ...}}.
-- include: numbers, keys, workflows, runs

local MAX_EXAMINED, MAX_BYTES = 1000, 1024 * 1024
local workflow, status, batch, most = load_workflow(ARGV[1]), ARGV[2], ARGV[3], tonumber(ARGV[5])
if not workflow then return { '', {} } end

local candidates = {}
local function gather(key, count)
  local scored = redis.call('ZREVRANGEBYSCORE', key, '(' .. ARGV[4], '-inf', 'WITHSCORES', 'LIMIT', 0, count + 1)
  for index = 1, #scored, 2 do
    candidates[#candidates + 1] = { id = scored[index], order = tonumber(scored[index + 1]) }
  end
end

local examined = (status ~= '' and batch ~= '') and MAX_EXAMINED or most
if status == '' and batch ~= '' then
  gather(batch_key(workflow, batch) .. ':runs', examined)
else
  for stage, its_status in pairs(STATUS_OF) do
    if status == '' or status == its_status then gather(stage_key(workflow, stage), examined) end
  end
  table.sort(candidates, function(left, right) return left.order > right.order end)
end

local bytes = 0

local function summarize(run)
  local fields = {}
  for _, field in ipairs({ 'route', 'head', 'end', 'state', run.stage == 'failed' and 'result' or nil }) do
    local value = redis.call('HGET', run.key, field)
    if value then fields[#fields + 1], fields[#fields + 2], bytes = field, value, bytes + #value end
  end
  return with_status_and_order(run, fields)
end

local found = {}
for index, candidate in ipairs(candidates) do
  if #found == most or index > examined or bytes > MAX_BYTES then
    return { digits(candidates[index - 1].order), found }
  end
  local run = load_run(candidate.id)
  if run and (batch == '' or run.meta.batch == batch) then
    found[#found + 1] = { run.id, summarize(run) }
  end
end
return { '', found }
