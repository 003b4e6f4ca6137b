-- Reads a page of a run: its small fields, and as many of its chunks and signals as fit.
-- Arguments: the tenant or '' for any, run, the first chunk, the first signal, whether to send the trigger, and a
--   sender of signals or ''.
-- Result: fields and values. They have 'now', and only that if there is no such run; and 'sent' if that sender has
--   signalled. The last page has the result, and the others have 'partial' with the run's size.
-- include: clock, numbers, packed, runs, size

local MAX_BYTES, MAX_PARTS = 1024 * 1024, 500
local run = load_run(ARGV[2])
if not run or (ARGV[1] ~= '' and run.workflow.tenant ~= ARGV[1]) then return { 'now', digits(NOW) } end

local fields, bytes = with_status_and_order(run, { 'now', digits(NOW) }), 0

local function send(field, name)
  local value = get_fields(run.id, field)
  if value then fields[#fields + 1], fields[#fields + 2], bytes = name or field, value, bytes + #value end
  return value
end

-- Returns whether it has sent the last.
local function send_numbered(prefix, first)
  for number = first, first + MAX_PARTS - 1 do
    local field = prefix .. number
    if number > first and bytes > MAX_BYTES then return redis.call('HEXISTS', run.key, field) == 0 end
    if not send(field) then return true end
  end
  return false
end

for _, field in ipairs({ 'route', 'head', 'end', 'state', 'archived' }) do send(field) end
if ARGV[5] == '1' then send('trigger') end
if ARGV[6] ~= '' then send('once:' .. ARGV[6], 'sent') end
local has_all_chunks = send_numbered('', tonumber(ARGV[3]))
local has_all_signals = send_numbered('signal:', tonumber(ARGV[4]))
if has_all_chunks and has_all_signals then
  send('result')
  send('output')
else
  local size = (run.bytes or measure(run.key)) + (run.state.signalBytes or 0)
  fields[#fields + 1], fields[#fields + 2] = 'partial', digits(size) .. ' 0'
end
return fields
