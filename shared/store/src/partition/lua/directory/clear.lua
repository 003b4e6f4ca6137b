-- Removes the whole directory.

redis.call('UNLINK', WORKFLOWS, TOOLS)
