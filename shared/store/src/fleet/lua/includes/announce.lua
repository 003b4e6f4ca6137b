-- Announcing a change to the fleet's records.

-- Tells every process to drop its cached copies of the fleet's records.
local function announce()
  redis.call('SPUBLISH', PREFIX .. 'changed', '')
end
