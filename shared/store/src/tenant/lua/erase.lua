-- Removes a bounded part of the tag's keys.
-- Arguments: a SCAN cursor, 0 at first.
-- Result: the next cursor, 0 when all are gone.

local found = redis.call('SCAN', ARGV[1], 'MATCH', PREFIX .. '*', 'COUNT', 1000)
for _, key in ipairs(found[2]) do redis.call('UNLINK', key) end
return found[1]
