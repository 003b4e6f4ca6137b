-- Choosing runs for a worker: round the tenants by weight, then round each tenant's workflows.

local MOST_CLAIMED_BYTES = 8 * 1024 * 1024
local MOST_ROUNDS = 8
local SPARE_CANDIDATES = 16 -- looked at beyond those needed, since some may have to be passed over
-- A tenant may hold this many runs for each slot that stays free, so it can never fill a worker.
local HELD_PER_FREE_SLOT = 9

-- `claim` has the worker's `token`, `lease_end`, `format`, `free` slots and what each tenant has `held`.
-- It gathers `ids`, the `runs` to hand over, and their `bytes`.
local function take(claim, id)
  local key = run_key(id)
  local fields = redis.call('HGETALL', key)
  local run = runs[id]
  for index = 1, run and 0 or #fields, 2 do
    if fields[index] == 'state' then run = remember_run(id, key, fields[index + 1]) break end
  end
  if not run then return false end
  move(run, 'running')
  run.state.lease, run.state.startedAt, run.lease_end = claim.token, run.state.startedAt or NOW, claim.lease_end
  local count = #claim.ids + 1
  claim.ids[count], claim.runs[count] = id, { id, run.workflow.tenant, fields }
  claim.bytes = claim.bytes + run.state.bytes
  return true
end

-- Gives the ids taken, and whether the place has more.
local function take_from_place(claim, workflow, place, most)
  local key = place_key(workflow, place)
  local ids, count = redis.call('ZRANGE', key, 0, most), 0
  while count < most and ids[count + 1] and claim.bytes < MOST_CLAIMED_BYTES do
    count = count + 1
    if not take(claim, ids[count]) then append(removals, key, ids[count]) end
  end
  return count, #ids > count, ids
end

local function start_within_rate(claim, workflow, most)
  local starts = workflow.key .. ':starts'
  redis.call('ZREMRANGEBYSCORE', starts, '-inf', NOW - workflow.per)
  local allowed = math.max(workflow.rate - redis.call('ZCARD', starts), 0)
  local count, more, ids = take_from_place(claim, workflow, 'queued', math.min(most, allowed))
  for index = 1, count do redis.call('ZADD', starts, NOW, ids[index]) end
  if count > 0 then redis.call('PEXPIRE', starts, workflow.per) end
  if more and count == allowed then
    set_timer('offer:' .. workflow.id, lowest_score(starts) + workflow.per)
    return count, false
  end
  return count, more
end

local function take_from_workflow(claim, workflow, most)
  local resumed, more = take_from_place(claim, workflow, 'resumed', most)
  if more or workflow.paused then return resumed, more end
  local started
  if workflow.rate then
    started, more = start_within_rate(claim, workflow, most - resumed)
  else
    started, more = take_from_place(claim, workflow, 'queued', most - resumed)
  end
  return resumed + started, more
end

local function take_from_tenant(claim, tenant, most)
  local key = ready_key(tenant)
  local ids = redis.call('ZRANGE', key, 0, most)
  local count, drained = 0, 0
  for index, id in ipairs(ids) do
    if count == most then break end
    local workflow = load_workflow(id)
    local taken, more = 0, workflow
    if workflow and workflow.format <= claim.format then
      taken, more = take_from_workflow(claim, workflow, math.ceil((most - count) / (#ids - index + 1)))
    end
    count = count + taken
    if more then
      append(additions, key, digits(NOW_MICROS + index), id)
    else
      append(removals, key, id)
      drained = drained + 1
    end
  end
  return count, drained < #ids or #ids > most
end

local function allowance(claim, tenant)
  local free = claim.free - #claim.ids
  return math.ceil((HELD_PER_FREE_SLOT * free - (claim.held[tenant] or 0)) / (HELD_PER_FREE_SLOT + 1))
end

local function take_round(claim, wanted)
  local turns = redis.call('ZRANGE', TURNS, 0, wanted + SPARE_CANDIDATES, 'WITHSCORES')
  local eligible, total_weight = {}, 0
  for index = 1, #turns, 2 do
    if allowance(claim, turns[index]) > 0 then
      local weight = tonumber(redis.call('HGET', tenant_key(turns[index]), 'weight')) or 1
      eligible[#eligible + 1] = { tenant = turns[index], time = tonumber(turns[index + 1]), weight = weight }
      total_weight = total_weight + weight
    end
  end
  if #eligible == 0 then return 0, #turns > 0 end
  -- A tenant that was passed over saves up no turns: nobody starts behind the clock.
  local clock = math.max(tonumber(redis.call('GET', TURN_CLOCK)) or 0, eligible[1].time)
  redis.call('SET', TURN_CLOCK, clock)
  local count, drained = 0, 0
  for _, turn in ipairs(eligible) do
    local share = math.ceil(wanted * turn.weight / total_weight)
    share = math.min(share, wanted - count, allowance(claim, turn.tenant))
    if share > 0 then
      local taken, more = take_from_tenant(claim, turn.tenant, share)
      count = count + taken
      claim.held[turn.tenant] = (claim.held[turn.tenant] or 0) + taken
      if more then
        append(additions, TURNS, math.max(turn.time, clock) + taken / turn.weight, turn.tenant)
      else
        append(removals, TURNS, turn.tenant)
        drained = drained + 1
      end
    end
  end
  flush()
  return count + drained, drained < #turns / 2
end

-- Says whether claimable runs are left.
local function take_turns(claim, wanted)
  for _ = 1, MOST_ROUNDS do
    local progress, more = take_round(claim, wanted - #claim.ids)
    if not more or progress == 0 or #claim.ids >= wanted or claim.bytes >= MOST_CLAIMED_BYTES then return more end
  end
  return true
end

local function take_suspect(claim)
  local id = redis.call('LPOP', SUSPECTS)
  local run = id and load_run(id)
  if not run or run.state.place ~= 'suspect' then return false end
  if run.workflow.format <= claim.format then return take(claim, id) end
  redis.call('RPUSH', SUSPECTS, id)
  return false
end
