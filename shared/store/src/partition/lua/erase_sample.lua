-- Drops a workflow's copies of a sample payload if they hold any of some texts.
-- Arguments: workflow, then the texts in lower case.
-- Result: none.
-- include: workflows, changes

local workflow = load_workflow(ARGV[1])
if not workflow then return end

local function holds_a_text(field)
  local payload = (redis.call('HGET', workflow.key, field) or ''):lower()
  for at = 2, #ARGV do
    if payload:find(ARGV[at], 1, true) then return true end
  end
end

if holds_a_text('sample') then redis.call('HDEL', workflow.key, 'sample', 'sampleOf') end
if holds_a_text('testSample') then redis.call('HDEL', workflow.key, 'testSample') end
charge_for_samples(workflow)
flush()
