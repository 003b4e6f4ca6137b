-- Lists tenants by name.
-- Arguments: the name to begin after, how many.
-- Result: a list of {id, fields}, as `records_after` gives it.
-- include: paging

return records_after('tenant-names', 'tenant-ids', 'tenant:', ARGV[1], ARGV[2])
