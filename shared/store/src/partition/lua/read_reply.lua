-- ARGV: a command's id.
-- Gives {now, its reply or nil}.
-- include: clock, keys

return { NOW, redis.call('GET', reply_key(ARGV[1])) }
