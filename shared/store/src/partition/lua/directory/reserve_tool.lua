-- Reserves a tool name for a workflow.
-- Arguments: workflow, then names in order of preference.
-- Result: the first that is free or already the workflow's, or nil.
-- include: directory

for index = 2, #ARGV do
  local owner = owner_of_tool(ARGV[index])
  if not owner or owner == ARGV[1] then
    redis.call('ZADD', TOOLS, 0, ARGV[index] .. ' ' .. ARGV[1])
    return ARGV[index]
  end
end
return false
