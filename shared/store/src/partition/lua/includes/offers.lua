-- Workers' offers of free slots, against which runs are handed off.
-- include: clock, keys

local OFFERS_TRIED = 4

local function make_offer(worker, slots, ends) redis.call('HSET', OFFERS, worker, slots .. ' ' .. ends) end

-- Looks at a few offers, and removes those that have ended. Returns a worker with `wanted` slots, or else the one with
-- the most, and then its slots and when its offer ends.
local function choose_offer(wanted)
  local offers = redis.call('HRANDFIELD', OFFERS, OFFERS_TRIED, 'WITHVALUES')
  local count, worker, most, its_end = #offers / 2, nil, 0, nil
  for turn = 1, count do
    -- A small hash is returned whole and in order, so the choice starts at a place that changes.
    local index = 2 * ((NOW_MICROS + turn) % count + 1)
    local slots, ends = string.match(offers[index], '(%d+) (%d+)')
    if tonumber(ends) < NOW then
      redis.call('HDEL', OFFERS, offers[index - 1])
    elseif tonumber(slots) > most and most < wanted then
      worker, most, its_end = offers[index - 1], tonumber(slots), ends
    end
  end
  return worker, most, its_end
end
