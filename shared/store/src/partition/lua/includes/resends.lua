-- Recognising a repeat of a call that accepts events. Its runs cannot show that, because they may have ended and gone.
--
-- A process has one such call in flight in a partition, and numbers them. The first two arguments are its id and that
-- number.
-- include: keys

-- TCP goes on trying to deliver a call for about this long.
local LAST_INTAKE_KEPT_FOR = 15 * 60 * 1000

-- Returns the call's result. `take_events` runs only if the call is new. A call that a later one has overtaken gets '',
-- which nobody reads.
local function once_for_each_call(take_events)
  local key = last_intake_key(ARGV[1])
  local number, result = string.match(redis.call('GET', key) or '0 ', '^(%d+) (.*)')
  if number == ARGV[2] then return result end
  if tonumber(number) > tonumber(ARGV[2]) then return '' end
  result = take_events()
  redis.call('SET', key, ARGV[2] .. ' ' .. result, 'PX', LAST_INTAKE_KEPT_FOR)
  return result
end
