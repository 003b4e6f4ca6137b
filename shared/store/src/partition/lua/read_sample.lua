-- Reads a workflow's sample payload.
-- Arguments: workflow.
-- Result: the newest real payload of its present trigger, else a test's, or nil.
-- include: keys, packed

local newest, kept, of_test = unpack(redis.call('HMGET', workflow_key(ARGV[1]), 'sampleRun', 'sample', 'testSample'))
return newest and get_fields(newest, 'trigger') or kept or of_test
