-- Ranks on a leaderboard.

-- One more than the number of members with a higher score, so equal scores share a rank.
local function rank_of(board, score)
  return redis.call('ZCOUNT', PREFIX .. 'board:' .. board .. ':ranks', '(' .. score, '+inf') + 1
end
