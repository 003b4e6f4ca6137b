-- Changes a tenant's settings.
-- Arguments: id, then pairs of setting and value.
-- Result: none. A tenant that does not exist stays so.
-- include: announce

local key = PREFIX .. 'tenant:' .. ARGV[1]
if #ARGV > 1 and redis.call('EXISTS', key) == 1 then
  redis.call('HSET', key, unpack(ARGV, 2))
  announce()
end
