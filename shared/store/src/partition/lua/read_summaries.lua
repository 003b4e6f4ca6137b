-- Reads runs without their payloads.
-- Arguments: tenant, then runs.
-- Result: {{run, its fields and values}, ...} for those that are here.
-- include: runs

local found = {}
for index = 2, #ARGV do
  local run = load_tenants_run(ARGV[1], ARGV[index])
  if run then found[#found + 1] = { run.id, (summarize(run)) } end
end
return found
