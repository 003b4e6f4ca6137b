-- Sends a hint.
-- Arguments: channel name, message.
-- Result: how many connections were listening.

return redis.call('SPUBLISH', PREFIX .. ARGV[1], ARGV[2])
