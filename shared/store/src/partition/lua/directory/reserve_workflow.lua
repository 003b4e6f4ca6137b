-- Adds a workflow at the end of the directory, unless it is there already.
-- Arguments: workflow.
-- include: clock, numbers, directory

local newest = tonumber(redis.call('ZRANGE', WORKFLOWS, -1, -1, 'WITHSCORES')[2]) or 0
redis.call('ZADD', WORKFLOWS, 'NX', digits(math.max(NOW_MICROS, newest + 1)), ARGV[1])
