-- Marking a workflow whose runs need a newer format, so that older workers claim none of them.

local function raise_format(workflow, format)
  if workflow.format >= tonumber(format) then return end
  workflow.format = tonumber(format)
  -- Encoding the whole again would round its long numbers.
  local control = string.gsub(redis.call('HGET', workflow.key, 'control'), '"format":%d+', '"format":' .. format, 1)
  redis.call('HSET', workflow.key, 'control', control)
end

-- A worker of format 1 would take a packed run off the queue, fail to read it, and so lose it. One that was frozen or
-- cut off while the upgrade was finished can come back.
local function allow_packed_runs(workflow) raise_format(workflow, 2) end
