-- Removes entries of the ledger or the audit log.
-- Arguments: the log's name, then 'through' and an id, or 'only' and ids.
-- Result: none.

local log = PREFIX .. ARGV[1]
if ARGV[2] == 'through' then redis.call('XTRIM', log, 'MINID', ARGV[3]) end
redis.call('XDEL', log, unpack(ARGV, 3))
