-- wrk script for the "order" workload: sends unique ids and checks every reply.
-- Given a file of lines "PATH KEY", it sends each request to the next of those webhooks.
-- Its last line of output is: result RUNS_PER_S P50_MS P99_MS ERRORS WRONG

local ITEMS = '[{"price":30,"qty":2},{"price":25,"qty":3}]'
local threads, pending, targets, sent, prefix = {}, {}, {}, 0, nil

right, wrong = 0, 0 -- global, so that done() can read them from each thread

function setup(thread)
  threads[#threads + 1] = thread
end

function init(arguments)
  -- A random prefix keeps ids unique across threads and across invocations of wrk.
  local random = assert(io.open("/dev/urandom", "rb"))
  prefix = ("%02x"):rep(6):format(random:read(6):byte(1, 6)) .. "-"
  random:close()
  wrk.method = "POST"
  wrk.headers["Content-Type"] = "application/json"
  for line in arguments[1] and io.lines(arguments[1]) or function() end do
    local path, key = line:match("(%S+) (%S+)")
    targets[#targets + 1] = { path, { ["Content-Type"] = "application/json", ["x-api-key"] = key } }
  end
end

function request()
  sent = sent + 1
  local id = prefix .. sent
  pending[id] = true
  local target = #targets > 0 and targets[sent % #targets + 1] or {}
  return wrk.format(nil, target[1], target[2], '{"id":"' .. id .. '","items":' .. ITEMS .. "}")
end

-- wrk does not say which request a reply belongs to, so any id that was sent
-- and not yet answered is accepted, once.
local function claim_id(body)
  for id in body:gmatch('"id"%s*:%s*"([^"]*)"') do
    if pending[id] then
      pending[id] = nil
      return true
    end
  end
  return false
end

local function has_total(body)
  for total in body:gmatch('"total"%s*:%s*([%d.eE+-]+)') do
    if tonumber(total) == 135 then return true end
  end
  return false
end

function response(status, _, body)
  body = body or ""
  if status == 200 and claim_id(body) and has_total(body)
      and body:find('"tier"%s*:%s*"priority"') then
    right = right + 1
  else
    wrong = wrong + 1
    if wrong == 1 then
      io.stderr:write(("first wrong answer: %d %s\n"):format(status, body:sub(1, 300)))
    end
  end
end

-- Only right answers count as runs. Errors are socket failures and timeouts.
function done(summary, latency)
  local runs, wrongs, e = 0, 0, summary.errors
  for _, thread in ipairs(threads) do
    runs = runs + thread:get("right")
    wrongs = wrongs + thread:get("wrong")
  end
  print(("result %.1f %.2f %.2f %d %d"):format(
    runs / (summary.duration / 1e6),
    latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.timeout,
    wrongs))
end
