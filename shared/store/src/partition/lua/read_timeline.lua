-- Counts the kept runs that arrived in each of a series of periods, the last of which holds the present.
-- Arguments: workflow, a period in ms, how many.
-- Result: {{start, succeeded, failed, cancelled}, ...}, oldest first.
-- include: clock, numbers, workflows

local workflow, period, count = load_workflow(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local periods = {}
for index = 1, workflow and count or 0 do
  local start = (math.floor(NOW / period) - count + index) * period
  local function arrived(stage)
    local from, before = digits(start * 1000), digits((start + period) * 1000)
    return redis.call('ZCOUNT', stage_key(workflow, stage), from, '(' .. before)
  end
  periods[index] = { start, arrived('succeeded'), arrived('failed'), arrived('cancelled') }
end
return periods
