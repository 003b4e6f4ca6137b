-- Keeps a request's first answer, or frees its key.
-- Arguments: the key's fingerprint, request id, and the answer unless the request was refused.
-- Result: none.

local key = PREFIX .. 'request:' .. ARGV[1]
if redis.call('HGET', key, 'id') ~= ARGV[2] or redis.call('HEXISTS', key, 'answer') == 1 then
  return
end
if ARGV[3] then redis.call('HSET', key, 'answer', ARGV[3]) else redis.call('DEL', key) end
