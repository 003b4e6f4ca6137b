-- Has every history trimmed again, if the limits on them have changed. It goes through a part of the timers.
-- Arguments: the limits as text, a cursor that is 0 at first, whether there is a history database.
-- Result: the next cursor, or 0 at the end.
-- include: clock, keys, changes, archive

if ARGV[3] == '1' then keep_archiving() end
if redis.call('GET', RETENTION) == ARGV[1] then return '0' end
local page = redis.call('ZSCAN', TIMERS, ARGV[2], 'MATCH', 'history:*', 'COUNT', 1000)
for index = 1, #page[2], 2 do set_timer(page[2][index], NOW) end
if page[1] == '0' then redis.call('SET', RETENTION, ARGV[1]) end
return page[1]
