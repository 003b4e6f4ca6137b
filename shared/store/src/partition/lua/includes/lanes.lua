-- Concurrency limits. The runs of one key form a lane: a few hold it, and the rest wait in order.
-- include: changes

local MOST_PROMOTED = 500

local function lane_key(workflow, lane) return workflow.key .. ':lane:' .. lane end

local function holders_of(workflow, lane) return tonumber(redis.call('HGET', workflow.key .. ':lanes', lane)) or 0 end

local function set_holders(workflow, lane, holders)
  if holders > 0 then
    redis.call('HSET', workflow.key .. ':lanes', lane, holders)
  else
    redis.call('HDEL', workflow.key .. ':lanes', lane)
  end
end

local function join_queue(route, order, id)
  local workflow, lane = route.workflow, route.lane
  if lane then
    local holders, key = holders_of(workflow, lane), lane_key(workflow, lane)
    if holders >= (workflow.concurrency or math.huge) or redis.call('EXISTS', key) == 1 then
      redis.call('ZADD', key, order, id)
      return enter(workflow, 'blocked', order, id)
    end
    set_holders(workflow, lane, holders + 1)
  end
  enter(workflow, route.test and 'resumed' or 'queued', order, id)
end

local function fill_lane(workflow, lane, holders)
  local room = math.min((workflow.concurrency or math.huge) - holders, MOST_PROMOTED)
  local promoted = room > 0 and redis.call('ZPOPMIN', lane_key(workflow, lane), room) or {}
  for index = 1, #promoted, 2 do
    move({ id = promoted[index], order = promoted[index + 1], workflow = workflow, place = 'blocked' }, 'queued')
  end
  set_holders(workflow, lane, holders + #promoted / 2)
end

local function leave_lane(run)
  local workflow, lane = run.workflow, run.route.lane
  if run.place == 'blocked' then
    redis.call('ZREM', lane_key(workflow, lane), run.id)
  else
    fill_lane(workflow, lane, holders_of(workflow, lane) - 1)
  end
end
