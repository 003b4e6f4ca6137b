-- Reads entries of the ledger or the audit log.
-- Arguments: the log's name, 'newest' or 'oldest' for the end to begin at, the first id, the last id, how many.
-- Result: {now, {{id, text}, ...}}.
-- include: clock

local command = ARGV[2] == 'newest' and 'XREVRANGE' or 'XRANGE'
local entries = redis.call(command, PREFIX .. ARGV[1], ARGV[3], ARGV[4], 'COUNT', ARGV[5])
for _, entry in ipairs(entries) do entry[2] = entry[2][2] end
return { NOW, entries }
