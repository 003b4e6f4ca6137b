-- Applying a request only once.

-- A script is sent again when its reply was lost. This tells it that it has already run.
local function was_done(request)
  return redis.call('EXISTS', PREFIX .. 'done:' .. request) == 1
end

local function mark_done(request)
  redis.call('SET', PREFIX .. 'done:' .. request, '', 'PX', 60000)
end
