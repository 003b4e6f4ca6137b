-- The ledger and the audit log. Each is a stream, which is the outbox for the history database. Without one, it is
-- all that there is of the log.

local LEDGER, AUDIT = PREFIX .. 'ledger', PREFIX .. 'audit'
local LOG_ENTRY_BYTES, LONGEST_VALUE = 300, 250

-- `most_kept` is '' when there is a database, since entries then stay until they are written there.
local function append(log, most_kept, text)
  if most_kept == '' then return redis.call('XADD', log, '*', 'e', text) end
  redis.call('XADD', log, 'MAXLEN', most_kept, '*', 'e', text)
end

local function shortened(value) return not value and '' or #value > LONGEST_VALUE and 'null' or value end

-- `write` has `member`, `field` or `board`, `action`, and the stored values `before` and `after` unless they are
-- unset. It may have the member's `email`. `origin` is JSON. `ledger.rs` reads these lines.
local function record_write(most_kept, origin, write)
  local email = write.email or redis.call('HGET', PREFIX .. 'member:' .. write.member, '@email')
  local before, after = shortened(write.before), shortened(write.after)
  local lines = { write.member, email, write.field or '', write.board or '', write.action, before, after, origin }
  append(LEDGER, most_kept, table.concat(lines, '\n'))
end
