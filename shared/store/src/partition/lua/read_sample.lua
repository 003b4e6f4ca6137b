-- Reads a workflow's sample payload.
-- Arguments: workflow.
-- Result: the newest payload of its present trigger, or nil.
-- include: keys

local newest, kept = unpack(redis.call('HMGET', workflow_key(ARGV[1]), 'sampleRun', 'sample'))
return newest and redis.call('HGET', RUN .. newest, 'trigger') or kept
