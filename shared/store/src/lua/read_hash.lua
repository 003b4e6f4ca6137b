-- Reads a small hash.
-- Arguments: the key's name, then the fields to read, or none for all.
-- Result: the values in order, or all fields and values.

if #ARGV == 1 then return redis.call('HGETALL', PREFIX .. ARGV[1]) end

local values = {}
for index = 2, #ARGV do
  values[index - 1] = redis.call('HGET', PREFIX .. ARGV[1], ARGV[index])
end
return values
