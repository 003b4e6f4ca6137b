-- Fires due timers and takes back lapsed leases, a bounded number of each.
-- ARGV: whether to take back leases, then the result and the error code for a run that keeps killing workers.
-- Gives {now, when the next timer or later tick is due or 0, whether runs are claimable, {workflow, due tick, ...}}.
-- include: clock, numbers, keys, workflows, runs, changes, lanes, finish, history

local BUDGET = 400
local MOST_TICKS = 64
local LAPSES_BEFORE_SUSPICION, LAPSES_BEFORE_FAILURE = 3, 6

-- Each gives how many runs it dealt with, if more than one.
local FIRE = {}

function FIRE.run(id)
  local run = load_run(id)
  if run and run.place == 'waiting' then move(run, 'resumed') end
end

function FIRE.offer(id)
  local workflow = load_workflow(id)
  if workflow then offered[workflow] = true end
end

function FIRE.history(id, budget)
  local workflow = load_workflow(id)
  return workflow and trim_history(workflow, budget)
end

function FIRE.purge(id, budget)
  local workflow = load_any_workflow(id)
  return workflow and purge_workflow(workflow, budget)
end

function FIRE.lapse(bucket)
  local bytes = redis.call('HGET', LAPSING, bucket) or 0
  redis.call('HDEL', LAPSING, bucket)
  charge(string.match(bucket, '^[^:]+'), -bytes)
end

-- After a concurrency limit was raised or removed.
function FIRE.lanes(subject)
  local id, cursor = string.match(subject, '^([^:]+):(%d+)$')
  local workflow = load_workflow(id)
  if not workflow then return end
  local page = redis.call('HSCAN', workflow.key .. ':lanes', cursor, 'COUNT', 20)
  for index = 1, #page[2], 2 do fill_lane(workflow, page[2][index], holders_of(workflow, page[2][index])) end
  if page[1] ~= '0' then set_timer('lanes:' .. id .. ':' .. page[1], NOW) end
  return BUDGET
end

-- Only lapses with no chunk written between them count towards suspicion.
local function take_back(id)
  local run = load_run(id)
  if not run or run.place ~= 'running' then return remove(LEASES, id) end
  local state, fields = run.state, redis.call('HLEN', run.key) - redis.call('HEXISTS', run.key, 'state')
  local lapses = state.fieldsAtLapse == fields and state.lapses + 1 or 1
  state.lapses, state.fieldsAtLapse = lapses, fields
  save_state(run)
  if lapses >= LAPSES_BEFORE_FAILURE then
    finish_without_worker(run, 'failed', ARGV[2], ARGV[3])
  elseif lapses >= LAPSES_BEFORE_SUSPICION then
    move(run, 'suspect')
    redis.call('RPUSH', SUSPECTS, id)
  else
    move(run, 'resumed')
  end
end

local function due(key, most, ...) return redis.call('ZRANGEBYSCORE', key, '-inf', NOW, 'LIMIT', 0, most, ...) end

local budget = BUDGET
for _, timer in ipairs(due(TIMERS, BUDGET)) do
  if budget <= 0 then break end
  local kind, subject = string.match(timer, '^(%a+):(.*)$')
  -- A kind that a newer release set is left to its workers.
  if FIRE[kind] then
    redis.call('ZREM', TIMERS, timer)
    budget = budget - math.max(FIRE[kind](subject, budget) or 1, 1)
  end
end
local lapsed = ARGV[1] == '1' and due(LEASES, BUDGET) or {}
for _, id in ipairs(lapsed) do take_back(id) end
flush()

local next_tick = redis.call('ZRANGEBYSCORE', SCHEDULES, '(' .. digits(NOW), '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
local next_due = math.min(lowest_score(TIMERS) or math.huge, tonumber(next_tick) or math.huge)
if #lapsed == BUDGET then next_due = NOW end
local claimable = redis.call('EXISTS', TURNS, SUSPECTS)
return { NOW, next_due < math.huge and next_due or 0, claimable > 0 and 1 or 0, due(SCHEDULES, MOST_TICKS, 'WITHSCORES') }
