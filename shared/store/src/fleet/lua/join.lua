-- Records the store's format and raises the partition count.
-- Arguments: this build's format, the least partition count.
-- Result: {format, partition count}. Under a newer format nothing is written.

local key = PREFIX .. 'settings'
local stored = redis.call('HMGET', key, 'format', 'partitions')
local format, partitions = tonumber(stored[1]) or 0, tonumber(stored[2]) or 0
local ours, least = tonumber(ARGV[1]), tonumber(ARGV[2])

if format <= ours and (format < ours or partitions < least) then
  format, partitions = ours, math.max(partitions, least)
  redis.call('HSET', key, 'format', format, 'partitions', partitions)
end
return {format, partitions}
