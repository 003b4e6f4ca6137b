-- Revoking API keys.
-- include: announce

-- Returns false if the tenant has no such key.
local function revoke(tenant, id)
  local hash = redis.call('HGET', PREFIX .. 'keys:' .. tenant, id)
  if not hash then return false end
  redis.call('HDEL', PREFIX .. 'keys', hash)
  redis.call('HDEL', PREFIX .. 'keys:' .. tenant, id)
  announce()
  return true
end
