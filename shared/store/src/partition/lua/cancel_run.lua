-- Ends a run wherever it is. Its worker, if it has one, is refused from now on.
-- ARGV: tenant, workflow, run, the result to store.
-- Gives the run's status, or nil.
-- include: keys, runs, changes, finish

local run = load_tenants_run(ARGV[1], ARGV[3])
if not run or run.workflow.id ~= ARGV[2] then return false end
if not FINAL[run.place] then
  finish_without_worker(run, 'cancelled', ARGV[4], '')
  flush()
end
return run.place
