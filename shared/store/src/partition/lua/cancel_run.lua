-- Cancels a run in any unfinished stage. If a worker holds it, that worker's later commits are refused.
-- Arguments: tenant, workflow, run, the result to store.
-- Result: the run's status, or nil.
-- include: keys, runs, changes, finish

local run = load_tenants_run(ARGV[1], ARGV[3])
if not run or run.workflow.id ~= ARGV[2] then return false end
if not FINAL[run.stage] then
  finish_without_worker(run, 'cancelled', ARGV[4], '')
  flush()
end
return run.stage
