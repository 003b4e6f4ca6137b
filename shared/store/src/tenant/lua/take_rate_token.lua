-- Counts a call. A minute begins with the first call after the last one ended.
-- Arguments: calls a minute.
-- Result: 0, or the milliseconds until a call is allowed.

local key = PREFIX .. 'rate'
local calls = tonumber(redis.call('GET', key))
if not calls then
  redis.call('SET', key, 1, 'PX', 60000)
elseif calls < tonumber(ARGV[1]) then
  redis.call('INCR', key)
else
  return math.max(redis.call('PTTL', key), 0) + 1
end
return 0
