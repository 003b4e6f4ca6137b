-- Choosing runs for a worker. Tenants take turns by weight, and each tenant's workflows take turns within that.
-- include: clock, numbers, keys, workflows, tenants, packed, groups, runs, size, changes, throttle

local MAX_CLAIMED_BYTES = 2 * 1024 * 1024
-- A larger run is sent without its payloads, and its worker reads those in parts.
local MAX_WHOLE_BYTES, MAX_WHOLE_FIELDS, FIELDS_OF_NEW_RUN = 256 * 1024, 40, 3
local OFFER_AGAIN_WHEN_SLOW, OFFER_AGAIN_WHEN_STOPPED = 100, 500
local MAX_SUSPECTS_PASSED_OVER, MAX_THROTTLED = 100, 400
local MAX_ROUNDS = 8
local SPARE_CANDIDATES = 16 -- looked at beyond those needed, since some may have to be passed over
-- One tenant can use at most 90% of a worker's slots: nine for each slot that stays free.
local HELD_PER_FREE_SLOT = 9

local function is_large(key)
  local fields = redis.call('HLEN', key)
  if fields <= FIELDS_OF_NEW_RUN or fields > MAX_WHOLE_FIELDS then return fields > MAX_WHOLE_FIELDS end
  local bytes = 0
  for _, field in ipairs(redis.call('HKEYS', key)) do bytes = bytes + redis.call('HSTRLEN', key, field) end
  return bytes > MAX_WHOLE_BYTES
end

local function read_for_claim(key, may_be_large)
  if not (may_be_large and is_large(key)) then return redis.call('HGETALL', key) end
  local route, head = unpack(redis.call('HMGET', key, 'route', 'head'))
  return { 'route', route, 'head', head, 'partial', string.format('%d %d', measure(key)) }
end

-- The reply has one string for each run, because both sides handle that faster than a list. Its lines are the hash's
-- fields and values, then the id, order and tenant. A large trigger is empty there, and is the next in `triggers`.
local function lease_alone(claim, workflow, id, order, may_be_large)
  local lines = read_for_claim(RUN .. id, may_be_large)
  local last, holders = #lines, claim.holders
  lines[last + 1], lines[last + 2], lines[last + 3] = id, order, workflow.tenant
  -- Joining a large trigger to the rest would take twice as long as reading it.
  for value = 2, last, 2 do
    if #lines[value] > MAX_WHOLE_BYTES and lines[value - 1] == 'trigger' then
      claim.triggers[#claim.triggers + 1], claim.bytes = lines[value], claim.bytes + #lines[value]
      lines[value] = ''
    end
  end
  local text = table.concat(lines, '\n')
  claim.reply[#claim.reply + 1], claim.bytes = text, claim.bytes + #text
  holders[#holders + 1], holders[#holders + 2] = id, claim.token
  add(stage_key(workflow, 'running'), order, id)
  add(LEASES, claim.lease_end, id)
end

-- A tenant over its quota is held back by what its `running` sets have, so its runs join no group.
local function may_group(claim, workflow)
  if claim.may_group == nil then claim.may_group = has_room_for_group() end
  local tenant = load_tenant(workflow.tenant)
  return claim.may_group and tenant.used <= tenant.quota
end

-- Leases the runs in `scored` (pairs of id and order), which the caller has removed from their stage. Returns how many
-- of them fitted in the reply.
--
-- `claim` holds the worker's `token`, `lease_end`, `format` and `free` slots, and the runs `held` by each tenant. It
-- collects all `ids` and `bytes`, the `members` and `packed` texts of the group, and what `lease_alone` adds.
local function take(claim, workflow, scored, may_be_large)
  local ids, packed, keys, line = claim.ids, claim.packed, {}, { '0', workflow.id, workflow.tenant }
  for index = 1, #scored / 2 do keys[index] = RUN .. scored[2 * index - 1] end
  local before = #ids
  for index, text in ipairs(packed_texts(keys)) do
    if claim.bytes >= MAX_CLAIMED_BYTES then break end
    local id, order = scored[2 * index - 1], scored[2 * index]
    ids[before + index] = id
    if text and (#line > 3 or may_group(claim, workflow)) then
      line[#line + 1], line[#line + 2] = id, order
      packed[#packed + 1], claim.bytes = text, claim.bytes + #text
    else
      if text then unpack_run(id) end
      lease_alone(claim, workflow, id, order, may_be_large)
    end
  end
  if #line > 3 then table.insert(claim.members, table.concat(line, ' ')) end
  return #ids - before
end

-- Returns how many runs it took, whether the stage has more, and the ids and orders that it popped.
local function take_from_stage(claim, workflow, stage, most)
  local key = stage_key(workflow, stage)
  local scored = most > 0 and redis.call('ZPOPMIN', key, digits(most)) or {}
  -- A queued run has a journal only if it is a resume, which raises its workflow's format.
  local count = #scored > 0 and take(claim, workflow, scored, stage ~= 'queued' or workflow.format > 1) or 0
  for index = 2 * count + 1, #scored, 2 do redis.call('ZADD', key, scored[index + 1], scored[index]) end
  return count, 2 * count < #scored or (count == most and redis.call('EXISTS', key) == 1), scored
end

local function start_within_rate(claim, workflow, most)
  local starts = workflow.key .. ':starts'
  redis.call('ZREMRANGEBYSCORE', starts, '-inf', NOW - workflow.per)
  local allowed = math.max(workflow.rate - redis.call('ZCARD', starts), 0)
  local count, more, scored = take_from_stage(claim, workflow, 'queued', math.min(most, allowed))
  for index = 1, count do redis.call('ZADD', starts, NOW, scored[2 * index - 1]) end
  if count > 0 then redis.call('PEXPIRE', starts, workflow.per) end
  if more and count == allowed then
    set_timer('offer:' .. workflow.id, lowest_score(starts) + workflow.per)
    return count, false
  end
  return count, more
end

-- A script looks at only so many runs that are over their rate. A timer brings the workflow back for the rest.
local throttled = 0

local function start_within_key_rates(claim, workflow, most)
  local key, count = stage_key(workflow, 'queued'), 0
  while count < most and throttled < MAX_THROTTLED and claim.bytes < MAX_CLAIMED_BYTES do
    local scored = redis.call('ZPOPMIN', key)
    if #scored == 0 then return count, false end
    if pass_throttle(workflow, scored[1], scored[2]) then
      count = count + take(claim, workflow, scored, true)
    else
      throttled = throttled + 1
    end
  end
  if throttled < MAX_THROTTLED then return count, redis.call('EXISTS', key) == 1 end
  set_timer('offer:' .. workflow.id, NOW)
  return count, false
end

local function is_stopped(tenant) return tenant.is_suspended or tenant.used > tenant.ceiling end

local function offer_later(workflow, after)
  set_timer('offer:' .. workflow.id, NOW + after)
  return false
end

local function take_from_workflow(claim, workflow, most)
  local tenant = load_tenant(workflow.tenant)
  if is_stopped(tenant) then return 0, offer_later(workflow, OFFER_AGAIN_WHEN_STOPPED) end
  local resumed, more = take_from_stage(claim, workflow, 'resumed', most)
  if more or workflow.paused then return resumed, more end
  -- Runs that succeed make room, so a tenant whose failures have been mended can work its way out.
  local is_slow, allowed, started = tenant.used > tenant.slow, most - resumed
  if is_slow then
    local may_start = tenant.used <= tenant.stop and redis.call('EXISTS', stage_key(workflow, 'running')) == 0
    allowed = may_start and math.min(allowed, 1) or 0
  end
  if workflow.isRateKeyed then
    started, more = start_within_key_rates(claim, workflow, allowed)
  elseif workflow.rate then
    started, more = start_within_rate(claim, workflow, allowed)
  else
    started, more = take_from_stage(claim, workflow, 'queued', allowed)
  end
  if more and is_slow then more = offer_later(workflow, OFFER_AGAIN_WHEN_SLOW) end
  return resumed + started, more
end

local function take_from_tenant(claim, tenant, most)
  local key = ready_key(tenant)
  local ids = redis.call('ZRANGE', key, '0', digits(most))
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
      add(key, digits(NOW_MICROS + index), id)
    else
      remove(key, id)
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
  local turns = redis.call('ZRANGE', TURNS, '0', digits(wanted + SPARE_CANDIDATES), 'WITHSCORES')
  local eligible, total_weight = {}, 0
  for index = 1, #turns, 2 do
    if allowance(claim, turns[index]) > 0 then
      local weight = load_tenant(turns[index]).weight
      eligible[#eligible + 1] = { tenant = turns[index], time = tonumber(turns[index + 1]), weight = weight }
      total_weight = total_weight + weight
    end
  end
  if #eligible == 0 then return 0, #turns > 0 end
  -- A tenant that was skipped cannot save up turns, because its time is raised to the clock's.
  local clock = tonumber(redis.call('GET', TURN_CLOCK)) or 0
  if eligible[1].time > clock then
    clock = eligible[1].time
    redis.call('SET', TURN_CLOCK, clock)
  end
  local count, drained = 0, 0
  for _, turn in ipairs(eligible) do
    local share = math.ceil(wanted * turn.weight / total_weight)
    share = math.min(share, wanted - count, allowance(claim, turn.tenant))
    if share > 0 then
      local taken, more = take_from_tenant(claim, turn.tenant, share)
      count = count + taken
      claim.held[turn.tenant] = (claim.held[turn.tenant] or 0) + taken
      if more then
        add(TURNS, math.max(turn.time, clock) + taken / turn.weight, turn.tenant)
      else
        remove(TURNS, turn.tenant)
        drained = drained + 1
      end
    end
  end
  flush()
  return count + drained, drained < #turns / 2
end

-- Returns whether claimable runs are left.
local function take_turns(claim, wanted)
  for _ = 1, MAX_ROUNDS do
    local progress, more = take_round(claim, wanted - #claim.ids)
    if not more or progress == 0 or #claim.ids >= wanted or claim.bytes >= MAX_CLAIMED_BYTES then return more end
  end
  return true
end

-- The worker holds `held` suspects, whose limits let it hold `allowed`. Returns the lowest limit of all.
local function take_suspects(claim, wanted, held, allowed)
  local total, passed_over = redis.call('LLEN', SUSPECTS) + held, 0
  for _ = 1, total - held do
    if #claim.ids >= wanted or held >= allowed or claim.bytes >= MAX_CLAIMED_BYTES then break end
    if passed_over >= MAX_SUSPECTS_PASSED_OVER then break end
    local id = redis.call('LPOP', SUSPECTS)
    local run = load_run(id)
    local workflow = run and run.stage == 'suspect' and run.workflow
    local limit = workflow and math.min(run.state.maxSuspects or total, total)
    if not workflow then
      passed_over = passed_over + 1
    elseif workflow.format > claim.format or load_tenant(workflow.tenant).is_suspended
      or allowance(claim, workflow.tenant) <= 0 then
      redis.call('RPUSH', SUSPECTS, id)
      passed_over = passed_over + 1
    elseif limit <= held then
      redis.call('LPUSH', SUSPECTS, id)
      break
    else
      run.state.maxSuspects, held, allowed = limit, held + 1, math.min(allowed, limit)
      save_state(run)
      remove(stage_key(workflow, 'suspect'), id)
      take(claim, workflow, { id, run.order }, true)
      claim.held[workflow.tenant] = (claim.held[workflow.tenant] or 0) + 1
    end
  end
  flush()
  return allowed
end
