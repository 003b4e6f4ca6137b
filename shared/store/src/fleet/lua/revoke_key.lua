-- Revokes a key.
-- Arguments: request id, tenant, key id.
-- Result: 1, or 0 if the tenant has no such key.
-- include: once, revoke

if was_done(ARGV[1]) then return 1 end
if not revoke(ARGV[2], ARGV[3]) then return 0 end
mark_done(ARGV[1])
return 1
