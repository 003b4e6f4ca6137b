-- Sets an entry of a hash whose size is bounded.
-- Arguments: the key's name, the entry's name, its value, the most entries, the room.
-- Result: 'stored', 'tooMany' or 'quota'.
-- include: usage

local key, name = PREFIX .. ARGV[1], ARGV[2]
local is_new, grown = redis.call('HEXISTS', key, name) == 0, growth(key, name, ARGV[3])
if is_new and redis.call('HLEN', key) >= tonumber(ARGV[4]) then return 'tooMany' end
-- Replacing a secret may be what mends the failures that have filled the quota.
if (is_new or grown > 1024) and not fits(grown, ARGV[5]) then return 'quota' end
redis.call('HSET', key, name, ARGV[3])
charge(grown)
return 'stored'
