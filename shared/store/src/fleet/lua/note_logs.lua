-- Notes that a tenant's logs have entries for the history database.
-- Arguments: tenant, and the time of the oldest such entry or '' for now.
-- Result: none.
-- include: clock, numbers

redis.call('ZADD', PREFIX .. 'unarchived', 'LT', ARGV[2] ~= '' and ARGV[2] or digits(NOW), ARGV[1])
