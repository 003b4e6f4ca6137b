-- Announcing a change to the fleet's records.

-- Has every process drop what it has cached of the fleet's records.
local function announce()
  redis.call('SPUBLISH', PREFIX .. 'changed', '')
end
