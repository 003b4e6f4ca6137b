-- Removes an entry of a hash, and the keys that belong to it.
-- Arguments: request id, the key's name, the entry's name, then for a leaderboard the names of its scores and
--   its ranks.
-- Result: 1, or 0 if there is no such entry.
-- include: once, usage

if was_done(ARGV[1]) then return 1 end
local grown = growth(PREFIX .. ARGV[2], ARGV[3], '')
if redis.call('HDEL', PREFIX .. ARGV[2], ARGV[3]) == 0 then return 0 end
charge(grown - (ARGV[4] and redis.call('HLEN', PREFIX .. ARGV[4]) * SCORE_BYTES or 0))
for index = 4, #ARGV do redis.call('UNLINK', PREFIX .. ARGV[index]) end
mark_done(ARGV[1])
return 1
