-- Sets an entry of a hash whose size is bounded.
-- Arguments: the key's name, the entry's name, its value, the most entries.
-- Result: 1, or 0 if the hash is full.

local key, name = PREFIX .. ARGV[1], ARGV[2]
local is_new = redis.call('HEXISTS', key, name) == 0
if is_new and redis.call('HLEN', key) >= tonumber(ARGV[4]) then return 0 end
redis.call('HSET', key, name, ARGV[3])
return 1
