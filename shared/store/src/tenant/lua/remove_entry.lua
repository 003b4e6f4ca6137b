-- Removes an entry of a hash, and the keys that belong to it.
-- Arguments: request id, the key's name, the entry's name, then the names of its keys.
-- Result: 1, or 0 if there is no such entry.
-- include: once

if was_done(ARGV[1]) then return 1 end
if redis.call('HDEL', PREFIX .. ARGV[2], ARGV[3]) == 0 then return 0 end
for index = 4, #ARGV do redis.call('UNLINK', PREFIX .. ARGV[index]) end
mark_done(ARGV[1])
return 1
