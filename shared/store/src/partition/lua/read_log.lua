-- Reads a page of a workflow's revision log.
-- Arguments: workflow, the revision to start before, how many.
-- Result: log entries, newest first.
-- include: keys

return redis.call('ZREVRANGEBYSCORE', workflow_key(ARGV[1]) .. ':log', '(' .. ARGV[2], '-inf', 'LIMIT', 0, ARGV[3])
