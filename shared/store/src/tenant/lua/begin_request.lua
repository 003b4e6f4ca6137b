-- Result: an idempotency key to a request, unless an earlier one has it.
-- Arguments: the key's fingerprint, the request's fingerprint, a new request id, lifetime in ms.
-- Result: {fingerprint, request id, answer or nil} of the request that has the key.

local key = PREFIX .. 'request:' .. ARGV[1]
if redis.call('EXISTS', key) == 0 then
  redis.call('HSET', key, 'fingerprint', ARGV[2], 'id', ARGV[3])
  redis.call('PEXPIRE', key, ARGV[4])
end
return redis.call('HMGET', key, 'fingerprint', 'id', 'answer')
