-- Removes a member, from the leaderboards too.
-- Arguments: request id, email or id.
-- Result: 1, or 0 if there is no such member.
-- include: once, member, usage

if was_done(ARGV[1]) then return 1 end
local id = find_member(ARGV[2])
if not id then return 0 end

for _, board in ipairs(redis.call('HKEYS', PREFIX .. 'boards')) do
  charge(-SCORE_BYTES * redis.call('HDEL', PREFIX .. 'board:' .. board .. ':scores', id))
  redis.call('ZREM', PREFIX .. 'board:' .. board .. ':ranks', id)
end
release_email(id)
local key = PREFIX .. 'member:' .. id
for _, field in ipairs(redis.call('HKEYS', key)) do
  if field ~= '@email' then charge(growth(key, field, '')) end
end
redis.call('DEL', key)
mark_done(ARGV[1])
return 1
