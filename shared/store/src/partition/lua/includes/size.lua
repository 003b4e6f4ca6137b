-- The size of a run, found without going through all of a long journal.

local SIZE_FIELD = 'size:'
local CHUNKS_PER_NOTE = 64

local function measure_journal(key)
  local bytes, chunks = string.match(redis.call('HGET', key, SIZE_FIELD) or '0 0', '(%d+) (%d+)')
  bytes, chunks = tonumber(bytes), tonumber(chunks)
  while true do
    local length = redis.call('HSTRLEN', key, chunks + 1)
    if length == 0 then return bytes, chunks end
    bytes, chunks = bytes + length, chunks + 1
  end
end

-- Called when a chunk has been written.
local function note_size(key, number)
  if number % CHUNKS_PER_NOTE == 0 then
    redis.call('HSET', key, SIZE_FIELD, string.format('%d %d', measure_journal(key)))
  end
end

-- Returns the size of an unfinished run's payloads in bytes, and the number of chunks in its journal.
local function measure(key)
  local bytes, chunks = measure_journal(key)
  for _, field in ipairs({ 'route', 'head', 'trigger' }) do bytes = bytes + redis.call('HSTRLEN', key, field) end
  return bytes, chunks
end
