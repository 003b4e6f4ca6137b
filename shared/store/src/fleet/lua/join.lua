-- Raises the store's format and the partition count to what a process knows of them. A new store gets the newest
-- format.
-- Arguments: the newest format that the process reads, the least format or 0 if it knows none, the least partition
--   count.
-- Result: {format, partition count}. Under a newer format nothing is written.

local key = PREFIX .. 'settings'
local stored = redis.call('HMGET', key, 'format', 'partitions')
local format, partitions = tonumber(stored[1]) or 0, tonumber(stored[2]) or 0
local newest, least_format, least_partitions = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
if format == 0 and least_format == 0 then least_format = newest end

if format <= newest and (format < least_format or partitions < least_partitions) then
  format, partitions = math.max(format, least_format), math.max(partitions, least_partitions)
  redis.call('HSET', key, 'format', format, 'partitions', partitions)
end
return {format, partitions}
