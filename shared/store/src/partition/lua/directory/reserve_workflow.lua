-- ARGV: workflow.

local time = redis.call('TIME')
local newest = tonumber(redis.call('ZRANGE', WORKFLOWS, -1, -1, 'WITHSCORES')[2]) or 0
redis.call('ZADD', WORKFLOWS, 'NX', string.format('%d', math.max(time[1] * 1000000 + time[2], newest + 1)), ARGV[1])
