-- Adds an entry to the audit log.
-- Arguments: request id, the most entries to keep or '', the entry's JSON.
-- Result: none.
-- include: once, logs

if was_done(ARGV[1]) then return end
append(AUDIT, ARGV[2], ARGV[3])
mark_done(ARGV[1])
