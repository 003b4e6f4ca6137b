-- One page of a workflow's runs, newest first. It may be short, when few runs match or errors are long.
-- Arguments: workflow, a status or '', a batch or '', an error code or '', the highest and the lowest order, how many,
--   then for a search: the start of an id or '', whether to look in journals, and texts in lower case. A search gives
--   the runs that may match, since it only looks for those texts, and does not look through a long journal.
-- Result: {the lowest order that it came to or '' at the end, {{run, its fields and values without payloads}, ...}}.
-- include: numbers, keys, workflows, packed, groups, runs

local MAX_EXAMINED, MAX_BYTES = 1000, 1024 * 1024
local MAX_CHUNKS, MAX_CHUNK_BYTES = 8, 16 * 1024
local workflow, status, batch, error_code = load_workflow(ARGV[1]), ARGV[2], ARGV[3], ARGV[4]
local highest, lowest = tonumber(ARGV[5]), tonumber(ARGV[6])
local most, id_start, texts = tonumber(ARGV[7]), ARGV[8], { unpack(ARGV, 10) }
if not workflow then return { '', {} } end

local candidates = {}
local function gather(key, count)
  local scored = redis.call('ZREVRANGEBYSCORE', key, ARGV[5], ARGV[6], 'WITHSCORES', 'LIMIT', 0, count + 1)
  for index = 1, #scored, 2 do
    candidates[#candidates + 1] = { id = scored[index], order = tonumber(scored[index + 1]) }
  end
end

local examined = (id_start or error_code ~= '' or (status ~= '' and batch ~= '')) and MAX_EXAMINED or most
if status == '' and batch ~= '' then
  gather(batch_key(workflow, batch) .. ':runs', examined)
else
  for stage, its_status in pairs(STATUS_OF) do
    if status == '' or status == its_status then gather(stage_key(workflow, stage), examined) end
  end
  for _, run in ipairs((status == '' or status == 'running') and grouped_runs(workflow) or {}) do
    if run.order <= highest and run.order >= lowest then candidates[#candidates + 1] = run end
  end
  table.sort(candidates, function(left, right) return left.order > right.order end)
end

local bytes = 0

local function mentions(id, field)
  local value = string.lower(get_fields(id, field) or '')
  bytes = bytes + #value
  for _, text in ipairs(texts) do
    if string.find(value, text, 1, true) then return true end
  end
  return false
end

local function may_match(id)
  if (id_start ~= '' and string.sub(id, 1, #id_start) == id_start) or mentions(id, 'head') then return true end
  if ARGV[9] ~= '1' then return false end
  for number = 1, MAX_CHUNKS do
    local packed, field = packed_fields(id), tostring(number)
    local length = packed and #(packed[field] or '') or redis.call('HSTRLEN', RUN .. id, field)
    if length == 0 then return false end
    if length > MAX_CHUNK_BYTES or mentions(id, field) then break end
  end
  return true
end

local found = {}
for index, candidate in ipairs(candidates) do
  if #found == most or index > examined or bytes > MAX_BYTES then
    return { digits(candidates[index - 1].order), found }
  end
  local run = (not id_start or may_match(candidate.id)) and load_run(candidate.id)
  if run and (batch == '' or run.meta.batch == batch) and (error_code == '' or run.error_code == error_code) then
    local fields, size = summarize(run)
    found[#found + 1], bytes = { run.id, fields }, bytes + size
  end
end
return { '', found }
