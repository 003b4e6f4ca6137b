-- Reads the trigger payloads of several runs.
-- Arguments: runs.
-- Result: each one's trigger, or nil.
-- include: keys

local triggers = {}
for index, id in ipairs(ARGV) do triggers[index] = redis.call('HGET', RUN .. id, 'trigger') end
return triggers
