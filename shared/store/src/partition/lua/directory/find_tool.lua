-- ARGV: a tool's name.
-- Gives its workflow, or nil.
-- include: directory

return owner_of_tool(ARGV[1])
