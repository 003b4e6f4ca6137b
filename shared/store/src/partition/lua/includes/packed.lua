-- Reading a run's fields, whether it is a hash or is packed.
--
-- A small run is stored as one string, whose lines are the fields and values that its hash would have. Many such runs
-- are written with one command. A script that must change one field unpacks the run first, and it is never packed
-- again. `packed.rs` writes the same lines.
-- include: keys

local packed_runs = {}

local function pack_new_run(meta, head, trigger)
  return 'route\n' .. meta .. '\nhead\n' .. head .. '\ntrigger\n' .. trigger
end

local function split_packed(text)
  local fields, at = {}, 1
  while at <= #text do
    local name_end = string.find(text, '\n', at, true)
    local value_end = string.find(text, '\n', name_end + 1, true) or #text + 1
    fields[string.sub(text, at, name_end - 1)] = string.sub(text, name_end + 1, value_end - 1)
    at = value_end + 1
  end
  return fields
end

-- Returns each run's text, or false if it is not packed. MGET gives nil for a hash, where GET would fail.
local function packed_texts(keys) return #keys > 0 and redis.call('MGET', unpack(keys)) or {} end

-- Returns a table of the run's fields, or false if it is not packed.
local function packed_fields(id)
  if packed_runs[id] == nil then
    local text = packed_texts({ RUN .. id })[1]
    packed_runs[id] = text and split_packed(text)
  end
  return packed_runs[id]
end

-- Returns the value of each named field, or false.
local function get_fields(id, ...)
  local fields = packed_fields(id)
  if not fields then return unpack(redis.call('HMGET', RUN .. id, ...)) end
  local values = { ... }
  for index, name in ipairs(values) do values[index] = fields[name] or false end
  return unpack(values)
end

local function unpack_run(id)
  local fields, flat = packed_fields(id), {}
  if not fields then return end
  for name, value in pairs(fields) do flat[#flat + 1], flat[#flat + 2] = name, value end
  redis.call('DEL', RUN .. id)
  redis.call('HSET', RUN .. id, unpack(flat))
  packed_runs[id] = false
end
