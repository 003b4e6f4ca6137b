-- Writes, so that a WAIT behind it covers all that the primary has done so far.
-- Arguments: none.
-- Result: OK.

return redis.call('SET', PREFIX .. 'barrier', '', 'PX', 1000)
