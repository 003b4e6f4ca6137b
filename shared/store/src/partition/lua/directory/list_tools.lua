-- Lists a tenant's tool names.
-- Arguments: the name to start after, how many.
-- Result: {{workflow, name}, ...} in name order.
-- include: directory

local entries = {}
for index, entry in ipairs(redis.call('ZRANGEBYLEX', TOOLS, '[' .. ARGV[1] .. '!', '+', 'LIMIT', 0, ARGV[2])) do
  local name, workflow = string.match(entry, '^(%S+) (.+)$')
  entries[index] = { workflow, name }
end
return entries
