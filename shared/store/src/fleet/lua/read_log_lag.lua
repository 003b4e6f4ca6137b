-- Result: how long the oldest entry of a log has waited for the history database, in ms. It is 0 only if none waits.
-- include: clock, numbers

local oldest = lowest_score(PREFIX .. 'unarchived')
return oldest and math.max(NOW - oldest, 1) or 0
