-- Reads the current revisions of several workflows.
-- Arguments: workflows.
-- Result: each one's current revision, or 0.
-- include: workflows

local revisions = {}
for index, id in ipairs(ARGV) do
  local workflow = load_workflow(id)
  revisions[index] = workflow and workflow.revision or 0
end
return revisions
