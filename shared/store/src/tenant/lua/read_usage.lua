-- Reads what the tenant's own data takes.
-- Result: bytes.
-- include: usage

return used_bytes()
