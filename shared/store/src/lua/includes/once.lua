-- Applying a request only once.

-- Lets a script that is sent again, after its reply was lost, see that it has run.
local function was_done(request)
  return redis.call('EXISTS', PREFIX .. 'done:' .. request) == 1
end

local function mark_done(request)
  redis.call('SET', PREFIX .. 'done:' .. request, '', 'PX', 60000)
end
