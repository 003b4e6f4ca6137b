-- ARGV: runs.
-- Gives each one's trigger, or nil.

local triggers = {}
for index, id in ipairs(ARGV) do triggers[index] = redis.call('HGET', run_key(id), 'trigger') end
return triggers
