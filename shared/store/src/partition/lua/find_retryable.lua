-- One page of a workflow's unresolved failures, oldest first.
-- Arguments: workflow, the order to start after, the last order, a batch or '', an error code or ''.
-- Result: {the order to go on after or '', the last order, {{order, run}, ...}}.
-- include: numbers, workflows, runs

local PAGE, MAX_BYTES = 250, 8 * 1024 * 1024
local workflow, batch, error_code = load_workflow(ARGV[1]), ARGV[4], ARGV[5]
if not workflow then return { '', '0', {} } end

local last = digits(math.min(tonumber(ARGV[3]), tonumber(redis.call('HGET', workflow.key, 'order')) or 0))
local ids = redis.call('ZRANGEBYSCORE', stage_key(workflow, 'failed'), '(' .. ARGV[2], last, 'LIMIT', 0, PAGE)
local found, bytes, reached = {}, 0, ''
for _, id in ipairs(ids) do
  if bytes > MAX_BYTES then break end
  local run = load_run(id)
  if run then
    reached = run.order
    local matches = (batch == '' or run.meta.batch == batch) and (error_code == '' or run.error_code == error_code)
    if matches and is_unresolved(run) then
      found[#found + 1], bytes = { run.order, id }, bytes + run.bytes
    end
  end
end
return { reached, last, found }
