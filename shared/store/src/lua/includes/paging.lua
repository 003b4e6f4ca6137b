-- Listing records in the order of their names.

-- Up to `count` of the names after `cursor`, each as {id, the fields of its record}.
-- `names` is a sorted set, `ids` maps a name to an id, and a record's key is `kind` and its id.
local function records_after(names, ids, kind, cursor, count)
  local records = {}
  local page = redis.call('ZRANGE', PREFIX .. names, '(' .. cursor, '+', 'BYLEX', 'LIMIT', 0, count)
  for index, name in ipairs(page) do
    local id = redis.call('HGET', PREFIX .. ids, name)
    records[index] = {id, redis.call('HGETALL', PREFIX .. kind .. id)}
  end
  return records
end
