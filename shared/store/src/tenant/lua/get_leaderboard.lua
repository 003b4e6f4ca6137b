-- Reads a part of a leaderboard, highest score first.
-- Arguments: id, first position, last position (from 0).
-- Result: {name, a list of {member id, email, score, rank}}, or nil.
-- include: rank

local board = ARGV[1]
local name = redis.call('HGET', PREFIX .. 'boards', board)
if not name then return nil end

local key, entries = PREFIX .. 'board:' .. board, {}
for index, id in ipairs(redis.call('ZRANGE', key .. ':ranks', ARGV[2], ARGV[3], 'REV')) do
  local score = redis.call('HGET', key .. ':scores', id)
  local email = redis.call('HGET', PREFIX .. 'member:' .. id, '@email')
  entries[index] = {id, email, score, rank_of(board, score)}
end
return {name, entries}
