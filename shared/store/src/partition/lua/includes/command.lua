-- The start of every script that carries out a command. It ends the script early with {'answered', reply} if the
-- command was already carried out, or with {'late'} if its deadline has passed.
-- Arguments 1 to 4: the command's id, its deadline, how long to keep its reply, and the reply if it succeeds.
-- include: clock, keys

local kept_reply = redis.call('GET', reply_key(ARGV[1]))
if kept_reply then return { 'answered', kept_reply } end
if NOW > tonumber(ARGV[2]) then return { 'late' } end

local function answer()
  redis.call('SET', reply_key(ARGV[1]), ARGV[4], 'PX', ARGV[3])
  return { 'answered', ARGV[4] }
end
