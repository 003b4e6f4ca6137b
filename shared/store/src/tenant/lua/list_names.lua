-- Lists the entries of a small hash, without their values.
-- Arguments: the key's name.
-- Result: the names.

return redis.call('HKEYS', PREFIX .. ARGV[1])
