-- Reads a command's stored reply, and Redis's time.
-- Arguments: a command's id.
-- Result: {now, its reply or nil}.
-- include: clock, keys

return { NOW, redis.call('GET', reply_key(ARGV[1])) }
