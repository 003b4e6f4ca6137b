-- Reads connections, guards the refreshing of their tokens, and counts calls against their rates. Each function is an
-- action, with its arguments. An entry of TOKENS is 'REVISION SEALED'.
-- include: clock, numbers, usage, actions

local CONNECTIONS, TOKENS = PREFIX .. 'connections', PREFIX .. 'connection-tokens'
local ACTIONS = {}

local function lock_key(name) return PREFIX .. 'connection-lock:' .. name end
local function accepted_key(name, issued_at) return PREFIX .. 'connection-accepted:' .. name .. ':' .. issued_at end

local function has_revision(name, revision)
  return redis.call('HEXISTS', CONNECTIONS, name) == 1
    and string.match(redis.call('HGET', TOKENS, name) or '', '^%S*') == revision
end

-- Result: 'NOW CONNECTION REVISION TOKENS', with '' for what does not exist.
function ACTIONS.read(_, name)
  local connection, tokens = redis.call('HGET', CONNECTIONS, name), redis.call('HGET', TOKENS, name)
  return table.concat({ digits(NOW), connection or '', tokens or '' }, ' ')
end

-- Result: 'held', 'busy' or 'stale'.
function ACTIONS.lock(_, name, revision, holder, lifetime)
  if not has_revision(name, revision) then return 'stale' end
  if (redis.call('GET', lock_key(name)) or holder) ~= holder then return 'busy' end
  redis.call('SET', lock_key(name), holder, 'PX', lifetime)
  return 'held'
end

-- A holder whose lock has run out may still store, and so may a tenant without room: its refresh token may be the only
-- one that works. The holder's id becomes the revision.
function ACTIONS.store(_, name, revision, holder, sealed)
  if redis.call('GET', lock_key(name)) == holder then redis.call('DEL', lock_key(name)) end
  if not has_revision(name, revision) then return end
  charge(growth(TOKENS, name, holder .. ' ' .. sealed))
  redis.call('HSET', TOKENS, name, holder .. ' ' .. sealed)
end

-- This is kept apart from the tokens, because a new revision could make a refresh lose its rotated refresh token.
function ACTIONS.noteAccepted(_, name, issued_at, lifetime)
  redis.call('SET', accepted_key(name, issued_at), '', 'PX', lifetime)
end

-- Result: 'accepted' or ''.
function ACTIONS.wasAccepted(_, name, issued_at)
  if redis.call('EXISTS', accepted_key(name, issued_at)) == 1 then return 'accepted' end
end

-- At most `limit` calls start in any period of `per`. Those that must wait are given times an even step apart, so that
-- they do not all come back at once.
-- Result: when to ask again, or '' if the call may start.
function ACTIONS.countCall(_, name, limit, per, has_waited, id)
  local starts = PREFIX .. 'connection-calls:' .. name
  local queue = PREFIX .. 'connection-queue:' .. name .. ':' .. limit .. ':' .. per
  if redis.call('ZSCORE', starts, id) then return end
  redis.call('ZREMRANGEBYSCORE', starts, '-inf', NOW - per)
  local is_full, last_given = redis.call('ZCARD', starts) >= tonumber(limit), tonumber(redis.call('GET', queue) or 0)
  if not is_full and (has_waited == '1' or last_given <= NOW) then
    redis.call('ZADD', starts, NOW, id)
    redis.call('PEXPIRE', starts, per)
    return
  end
  local has_room_at = is_full and redis.call('ZRANGE', starts, -limit, -limit, 'WITHSCORES')[2] + per or NOW
  -- A call that comes back a moment too early keeps its place.
  if has_waited == '1' and has_room_at < NOW + per / limit then return digits(math.ceil(has_room_at)) end
  local due = math.max(has_room_at, last_given + per / limit)
  redis.call('SET', queue, string.format('%.3f', due), 'PXAT', digits(math.ceil(due + per)))
  return digits(math.ceil(due))
end

return run_actions(ACTIONS)
