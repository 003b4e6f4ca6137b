-- Takes tenants whose logs are due to be written to the history database.
-- Arguments: how old an entry must be, for how long to take a tenant, and how often all tenants are checked, in ms.
-- Result: {{tenant, ...}, whether this worker should check all tenants}.
-- include: clock

local MAX_EXAMINED, MAX_TAKEN = 500, 8
local due = redis.call('ZRANGEBYSCORE', PREFIX .. 'unarchived', '-inf', NOW - ARGV[1], 'LIMIT', 0, MAX_EXAMINED)
local taken = {}
for _, tenant in ipairs(due) do
  if #taken == MAX_TAKEN then break end
  if redis.call('SET', PREFIX .. 'logs-taken:' .. tenant, '', 'NX', 'PX', ARGV[2]) then taken[#taken + 1] = tenant end
end
return { taken, redis.call('SET', PREFIX .. 'logs-checked', '', 'NX', 'PX', ARGV[3]) and 1 or 0 }
