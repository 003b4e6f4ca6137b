-- ARGV: workflow, its tool's name or ''.

redis.call('ZREM', WORKFLOWS, ARGV[1])
redis.call('ZREM', TOOLS, ARGV[2] .. ' ' .. ARGV[1])
