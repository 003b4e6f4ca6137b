-- Redis's time, which every process agrees on. NOW is in milliseconds.

local time = redis.call('TIME')
local NOW_MICROS = time[1] * 1000000 + time[2]
local NOW = math.floor(NOW_MICROS / 1000)
