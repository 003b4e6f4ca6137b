-- ARGV: runs.
-- Gives each one's trigger, or nil.

local triggers = {}
for index, id in ipairs(ARGV) do triggers[index] = redis.call('HGET', RUN .. id, 'trigger') end
return triggers
