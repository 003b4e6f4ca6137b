-- Listing a workflow's dedupe keys, so that they are charged until they expire and can be deleted with it.
-- include: numbers, keys, changes

local SEEN_BYTES = 180

local function seen_list(workflow_id, due) return workflow_key(workflow_id) .. ':seen:' .. due end
local function seen_timer(workflow, due) return 'seen:' .. workflow.tenant .. ':' .. workflow.id .. ':' .. due end

local function list_seen(workflow, fingerprints, window)
  local due = digits(rounded_expiry(window))
  if redis.call('RPUSH', seen_list(workflow.id, due), unpack(fingerprints)) == #fingerprints then
    redis.call('ZADD', workflow.key .. ':seen', due, due)
    set_timer(seen_timer(workflow, due), tonumber(due))
  end
  charge(workflow.tenant, #fingerprints * SEEN_BYTES)
end

-- Called once the listed keys have expired.
local function drop_seen_list(tenant, workflow_id, due)
  charge(tenant, -redis.call('LLEN', seen_list(workflow_id, due)) * SEEN_BYTES)
  redis.call('UNLINK', seen_list(workflow_id, due))
  redis.call('ZREM', workflow_key(workflow_id) .. ':seen', due)
end

-- Deletes some of the keys. Returns false if none was left.
local function purge_seen(workflow, most)
  local due = redis.call('ZRANGE', workflow.key .. ':seen', 0, 0)[1]
  if not due then return false end
  local keys = redis.call('LPOP', seen_list(workflow.id, due), most) or {}
  for index, fingerprint in ipairs(keys) do keys[index] = seen_key(fingerprint) end
  if #keys > 0 then redis.call('UNLINK', unpack(keys)) end
  charge(workflow.tenant, -#keys * SEEN_BYTES)
  if #keys < most then
    drop_seen_list(workflow.tenant, workflow.id, due)
    remove(TIMERS, seen_timer(workflow, due))
  end
  return true
end
