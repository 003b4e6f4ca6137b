-- Records where callers reach the gateways.
-- Arguments: the URL.
-- Result: none.
-- include: announce

if redis.call('HGET', PREFIX .. 'settings', 'publicUrl') ~= ARGV[1] then
  redis.call('HSET', PREFIX .. 'settings', 'publicUrl', ARGV[1])
  announce()
end
