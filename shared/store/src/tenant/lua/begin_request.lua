-- Binds an idempotency key to a request, unless an earlier one has it.
-- Arguments: the key's fingerprint, the request's fingerprint, a new request id, lifetime in ms, the room.
-- Result: {fingerprint, request id, answer or nil} of the request that has the key, or nil if there is no room.
-- include: usage

local key = PREFIX .. 'request:' .. ARGV[1]
if redis.call('EXISTS', key) == 0 then
  if not fits(REQUEST_BYTES, ARGV[5]) then return false end
  redis.call('HSET', key, 'fingerprint', ARGV[2], 'id', ARGV[3])
  redis.call('PEXPIRE', key, ARGV[4])
  charge_while_kept(key, REQUEST_BYTES, ARGV[4])
end
return redis.call('HMGET', key, 'fingerprint', 'id', 'answer')
