-- Writing numbers for Redis, and reading them from it.

-- Lua and cjson keep only 14 digits when they write a number.
local function digits(number) return string.format('%d', number) end

-- Returns the score of a sorted set's first member, or nil if the set is empty.
local function lowest_score(key) return tonumber(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) end
