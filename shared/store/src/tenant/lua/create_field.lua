-- Adds a field, unless another has one of its keys.
-- Arguments: read key, write key, the field as JSON, the most fields.
-- Result: {'stored', ''}, {'taken', the other field} or {'tooMany', ''}.

local read_key, write_key, field, most = unpack(ARGV)
local others = redis.call('HVALS', PREFIX .. 'fields')
for _, text in ipairs(others) do
  if text == field then return {'stored', ''} end
  local other = cjson.decode(text)
  for _, key in ipairs({other.readKey, other.writeKey}) do
    if key == read_key or key == write_key then return {'taken', text} end
  end
end
if #others >= tonumber(most) then return {'tooMany', ''} end
redis.call('HSET', PREFIX .. 'fields', read_key, field)
return {'stored', ''}
