-- Gives back a tenant that `take_logs` gave.
-- Arguments: tenant, then the time of the oldest entry that is left, or 'none', or 'unknown' after a failure.
-- Result: none.

local tenant, oldest = ARGV[1], ARGV[2]
redis.call('DEL', PREFIX .. 'logs-taken:' .. tenant)
if oldest == 'none' then
  redis.call('ZREM', PREFIX .. 'unarchived', tenant)
elseif oldest ~= 'unknown' then
  redis.call('ZADD', PREFIX .. 'unarchived', oldest, tenant)
end
