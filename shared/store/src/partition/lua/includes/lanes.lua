-- Concurrency limits. The runs that share a concurrency key form a lane. Up to the limit of them are active, and
-- the rest wait in order.
-- include: changes

local MAX_PROMOTED = 500

local function lane_key(workflow, lane) return workflow.key .. ':lane:' .. lane end

local function active_in_lane(workflow, lane)
  return tonumber(redis.call('HGET', workflow.key .. ':lanes', lane)) or 0
end

local function set_active_in_lane(workflow, lane, active)
  if active > 0 then
    redis.call('HSET', workflow.key .. ':lanes', lane, active)
  else
    redis.call('HDEL', workflow.key .. ':lanes', lane)
  end
end

local function queue_or_block(meta, order, id)
  local workflow, lane = meta.workflow, meta.lane
  if lane then
    local active, key = active_in_lane(workflow, lane), lane_key(workflow, lane)
    if active >= (workflow.concurrency or math.huge) or redis.call('EXISTS', key) == 1 then
      redis.call('ZADD', key, order, id)
      return enter(workflow, 'blocked', order, id)
    end
    set_active_in_lane(workflow, lane, active + 1)
  end
  enter(workflow, meta.test and 'resumed' or 'queued', order, id)
end

-- Returns how many runs it let go.
local function fill_lane(workflow, lane, active)
  local room = math.min((workflow.concurrency or math.huge) - active, MAX_PROMOTED)
  local promoted = room > 0 and redis.call('ZPOPMIN', lane_key(workflow, lane), room) or {}
  for index = 1, #promoted, 2 do
    move({ id = promoted[index], order = promoted[index + 1], workflow = workflow, stage = 'blocked' }, 'queued')
  end
  set_active_in_lane(workflow, lane, active + #promoted / 2)
  return #promoted / 2
end

local function leave_lane(run)
  local workflow, lane = run.workflow, run.meta.lane
  if run.stage == 'blocked' then
    redis.call('ZREM', lane_key(workflow, lane), run.id)
  else
    fill_lane(workflow, lane, active_in_lane(workflow, lane) - 1)
  end
end
