-- A page of the runs in one final stage, oldest first, for counting them.
-- Arguments: workflow, stage, the lowest order, how many.
-- Result: {{run, order, whether it is an unresolved failure}, ...}.
-- include: workflows

local workflow, stage, found = load_workflow(ARGV[1]), ARGV[2], {}
if not workflow then return found end
local key = stage_key(workflow, stage)
local scored = redis.call('ZRANGEBYSCORE', key, ARGV[3], '+inf', 'WITHSCORES', 'LIMIT', 0, ARGV[4])
for index = 1, #scored, 2 do
  local is_unresolved = stage == 'failed' and not redis.call('ZSCORE', retried_key(workflow), scored[index])
  found[#found + 1] = { scored[index], scored[index + 1], is_unresolved and 1 or 0 }
end
return found
