-- Removes a member, from the leaderboards too.
-- Arguments: request id, email or id, the most entries of the ledger to keep or '', the origin for the ledger.
-- Result: 1, or 0 if there is no such member.
-- include: once, member, logs, usage

if was_done(ARGV[1]) then return 1 end
local id = find_member(ARGV[2])
if not id then return 0 end

local function record(write)
  write.member, write.action = id, 'delete'
  record_write(ARGV[3], ARGV[4], write)
end

for _, board in ipairs(redis.call('HKEYS', PREFIX .. 'boards')) do
  local scores = PREFIX .. 'board:' .. board .. ':scores'
  local score = redis.call('HGET', scores, id)
  if score then
    record({ board = board, before = score })
    charge(-SCORE_BYTES * redis.call('HDEL', scores, id))
    redis.call('ZREM', PREFIX .. 'board:' .. board .. ':ranks', id)
  end
end
release_email(id)
local key = PREFIX .. 'member:' .. id
for _, field in ipairs(redis.call('HKEYS', key)) do
  if field ~= '@email' then
    record({ field = field, before = redis.call('HGET', key, field) })
    charge(growth(key, field, ''))
  end
end
record({ field = '@email' })
redis.call('DEL', key)
mark_done(ARGV[1])
return 1
