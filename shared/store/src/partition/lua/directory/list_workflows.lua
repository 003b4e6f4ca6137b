-- Lists a tenant's workflows.
-- Arguments: the position to start after, how many.
-- Result: {{workflow, position}, ...}, oldest first.
-- include: directory

local scored = redis.call('ZRANGEBYSCORE', WORKFLOWS, '(' .. ARGV[1], '+inf', 'WITHSCORES', 'LIMIT', 0, ARGV[2])
local entries = {}
for index = 1, #scored, 2 do entries[#entries + 1] = { scored[index], string.format('%d', scored[index + 1]) } end
return entries
