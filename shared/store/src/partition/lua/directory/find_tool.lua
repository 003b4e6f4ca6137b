-- Finds the workflow that has a tool name.
-- Arguments: a tool's name.
-- Result: its workflow, or nil.
-- include: directory

return owner_of_tool(ARGV[1])
