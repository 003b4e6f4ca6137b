-- Keeps a request's first answer, or frees its key.
-- Arguments: the key's fingerprint, request id, lifetime in ms, and the answer unless the request was refused.
-- Result: none.
-- include: usage

local key = PREFIX .. 'request:' .. ARGV[1]
if redis.call('HGET', key, 'id') ~= ARGV[2] or redis.call('HEXISTS', key, 'answer') == 1 then
  return
end
charge_while_kept(key, ARGV[4] and #ARGV[4] or -REQUEST_BYTES, ARGV[3])
if ARGV[4] then redis.call('HSET', key, 'answer', ARGV[4]) else redis.call('DEL', key) end
