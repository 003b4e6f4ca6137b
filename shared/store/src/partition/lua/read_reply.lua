-- ARGV: a command's id.
-- Gives {now, its reply or nil}.

return { NOW, redis.call('GET', reply_key(ARGV[1])) }
