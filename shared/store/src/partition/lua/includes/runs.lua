-- Loading runs. A script reads each from Redis at most once.
-- include: numbers, keys, workflows, packed, groups

local metas, runs = {}, {}

local function load_meta(text)
  local meta = metas[text]
  if not meta then
    meta = cjson.decode(text)
    meta.text, meta.workflow = text, load_workflow(meta.workflow)
    meta.batch_key = meta.workflow and meta.batch and batch_key(meta.workflow, meta.batch)
    metas[text] = meta
  end
  return meta
end

local function read_end(text) return string.match(text, '^(%a+) (%d+) (%d+) (%d+) (%S*)') end

local UNFINISHED_STAGES = { 'running', 'queued', 'waiting', 'blocked', 'resumed', 'suspect', 'debounced', 'throttled' }

local function locate(workflow, id)
  for _, stage in ipairs(UNFINISHED_STAGES) do
    local order = redis.call('ZSCORE', stage_key(workflow, stage), id)
    if order then return stage, order end
  end
  local grouped = search_groups('id', id)[1]
  if grouped then return 'running', digits(grouped.order), grouped.group_token end
end

local function load_run(id)
  if runs[id] then return runs[id] end
  local key = RUN .. id
  local meta, ending, state = get_fields(id, 'route', 'end', 'state')
  meta = meta and load_meta(meta)
  if not meta or not meta.workflow then return nil end
  local run = { id = id, key = key, meta = meta, workflow = meta.workflow, state = state and cjson.decode(state) or {} }
  if ending then
    run.stage, run.finished_at, run.order, run.bytes, run.error_code = read_end(ending)
  else
    run.stage, run.order, run.group_token = locate(run.workflow, id)
  end
  runs[id] = run.stage and run
  return runs[id]
end

-- Gives an unfinished run a hash, and if it is running a lease of its own.
local function prepare_to_change(run)
  if run.group_token then dissolve_group(run.group_token) else unpack_run(run.id) end
end

local function is_in_history(run) return redis.call('ZSCORE', stage_key(run.workflow, run.stage), run.id) end

local function awaits_retry(run)
  local state = run.state
  return run.stage == 'failed' and not (run.meta.test or state.superseded or state.erased) and is_in_history(run)
end

local function is_unresolved(run) return not run.state.dismissed and awaits_retry(run) end

-- Appends the run's status and order, which are not in its hash, to a list of its fields and values.
local function with_status_and_order(run, fields)
  local count = #fields
  fields[count + 1], fields[count + 2] = 'status', STATUS_OF[run.stage]
  fields[count + 3], fields[count + 4] = 'order', run.order
  return fields
end

-- Returns a run's fields and values without its payloads, and their size.
local function summarize(run)
  local fields, bytes = {}, 0
  for _, field in ipairs({ 'route', 'head', 'end', 'state', run.stage == 'failed' and 'result' or nil }) do
    local value = get_fields(run.id, field)
    if value then fields[#fields + 1], fields[#fields + 2], bytes = field, value, bytes + #value end
  end
  return with_status_and_order(run, fields), bytes
end

local function load_tenants_run(tenant, id)
  local run = load_run(id)
  return run and run.workflow.tenant == tenant and run
end

local MAX_RETRY_CHAIN = 1000

-- Follows a run's retries to the newest one.
local function newest_retry(run)
  for _ = 1, MAX_RETRY_CHAIN do
    local retry = run.state.retriedBy and load_run(run.state.retriedBy)
    if not retry then break end
    run = retry
  end
  return run
end
