-- Marks those of the runs that are unresolved failures as dismissed.
-- Arguments: tenant, then runs.
-- Result: none.
-- include: clock, numbers, workflows, runs, changes, archive

for index = 2, #ARGV do
  local run = load_tenants_run(ARGV[1], ARGV[index])
  if run and is_unresolved(run) then
    run.state.dismissed = true
    save_state(run)
    hold(run)
    add(retried_key(run.workflow), digits(NOW), run.id)
  end
end
flush()
