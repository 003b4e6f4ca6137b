-- wrk script for the "order" workload: sends unique ids and checks every reply.
-- Its arguments are RATE and, optionally, a file of lines "PATH KEY". With that file, it sends each request to the
-- next of those webhooks. With a RATE of 0, each connection sends as soon as it has its answer. Any other RATE is a
-- fixed number of requests a second. Run it with one thread.
-- Its last line of output is: result RUNS RUNS_PER_S P50_MS P99_MS ERRORS WRONG
-- luacheck: globals delay schedule answered_at

local ffi = require("ffi")
ffi.cdef("typedef struct { long seconds, microseconds; } moment; int gettimeofday(moment *, void *);")

local BODY = '{"id":"%s","items":[{"price":30,"qty":2},{"price":25,"qty":3}]}'
-- Ids count up from here so that all have one length, and the text around them can be prepared once.
local ID_BASE, ID_DIGITS = 1000000000, 10
-- A fixed rate starts this long after wrk, so that every connection is open by then.
local LEAD_MS = 1000
local find, sub, byte = string.find, string.sub, string.byte
local heads, pending, sent, moment = {}, {}, 0, ffi.new("moment")
local worker, prefix, tail

-- These are global so that done() can read them from the thread.
right, wrong, schedule, answered_at = 0, 0, nil, {}

-- This is the clock that wrk's own timers use.
local function now_ms()
  ffi.C.gettimeofday(moment, nil)
  return tonumber(moment.seconds) * 1e3 + tonumber(moment.microseconds) / 1e3
end

-- wrk's timers count whole milliseconds, so the schedule does too.
local function due_ms(plan, number)
  return plan.start + math.floor(number * 1e3 / plan.rate)
end

local function prepare(path, headers)
  headers["Content-Type"] = "application/json"
  local id = prefix .. ID_BASE
  local text = wrk.format("POST", path, headers, BODY:format(id))
  local _, last = find(text, id, 1, true)
  heads[#heads + 1], tail = sub(text, 1, last - ID_DIGITS), sub(text, last + 1)
end

-- wrk calls delay() whenever a connection is free, and that connection takes the next time in the schedule.
local function pace(rate)
  local taken = 0
  schedule = { rate = rate, start = math.floor(now_ms()) + LEAD_MS }
  function delay()
    taken = taken + 1
    return math.max(due_ms(schedule, taken) - math.floor(now_ms()), 0)
  end
end

function setup(thread)
  assert(not worker, "this script needs one thread")
  worker = thread
end

function init(arguments)
  -- A random prefix keeps ids unique across invocations of wrk.
  local random = assert(io.open("/dev/urandom", "rb"))
  prefix = ("%02x"):rep(6):format(random:read(6):byte(1, 6)) .. "-"
  random:close()
  if arguments[2] then
    for line in io.lines(arguments[2]) do
      local path, key = line:match("(%S+) (%S+)")
      prepare(path, { ["x-api-key"] = key })
    end
  else
    prepare(wrk.path, {})
  end
  if tonumber(arguments[1]) > 0 then pace(tonumber(arguments[1])) end
  -- wrk calls request() once to inspect it, and does not send the result.
  sent = -1
end

function request()
  sent = sent + 1
  pending[sent] = true
  return heads[sent % #heads + 1] .. (ID_BASE + sent) .. tail
end

-- wrk does not say which request a reply belongs to, so any id that was sent and not yet answered is accepted, once.
local function claim_number(body)
  local _, last = find(body, prefix, 1, true)
  local number = last and (tonumber(sub(body, last + 1, last + ID_DIGITS)) or 0) - ID_BASE
  if not pending[number] then return nil end
  pending[number] = nil
  return number
end

-- Plain searches cost much less than patterns, and every side writes its JSON without spaces.
local function has_result(body)
  local _, last = find(body, '"total":135', 1, true)
  local after = last and byte(body, last + 1)
  return (after == byte(",") or after == byte("}")) and find(body, '"tier":"priority"', 1, true)
end

function response(status, _, body)
  body = body or ""
  local number = status == 200 and has_result(body) and claim_number(body)
  if number then
    right = right + 1
    if schedule then answered_at[number] = now_ms() end
  else
    wrong = wrong + 1
    if wrong == 1 then
      io.stderr:write(("first wrong answer: %d %s\n"):format(status, body:sub(1, 300)))
    end
  end
end

-- Latency counts from when a request was due, even if no connection was free to send it then.
-- A request that has no answer at the end counts with the time that it has waited so far.
local function paced_figures(plan, ended)
  local answers, waits = worker:get("answered_at"), {}
  while due_ms(plan, #waits + 1) < ended do
    local number = #waits + 1
    waits[number] = (answers[number] or ended) - due_ms(plan, number)
  end
  table.sort(waits)
  return (ended - plan.start) / 1e3, waits[math.ceil(#waits * 0.5)], waits[math.ceil(#waits * 0.99)]
end

-- Only right answers count as runs. Errors are socket failures and timeouts.
function done(summary, latency)
  local runs, plan, e = worker:get("right"), worker:get("schedule"), summary.errors
  local seconds, p50, p99 = summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3
  if plan then seconds, p50, p99 = paced_figures(plan, plan.start - LEAD_MS + summary.duration / 1e3) end
  local errors = e.connect + e.read + e.write + e.timeout
  print(("result %d %.1f %.3f %.3f %d %d"):format(runs, runs / seconds, p50, p99, errors, worker:get("wrong")))
end
