-- Creates a member or changes one. A request is applied once, so that sending it again cannot
-- undo a sum made meanwhile.
-- Arguments: request id (a new member's id), email or id, the email to have or '', the room,
--   then pairs of read key and value, '' to unset.
-- Result: {'stored', {id, fields}}, {'noMember', nil}, {'emailTaken', nil} or {'quota', nil}.
-- include: once, member, usage

local request, reference, email = ARGV[1], ARGV[2], ARGV[3]
local id = find_member(reference)
local holder = email ~= '' and find_member(email)
if was_done(request) and (id or holder) then return {'stored', member_record(id or holder)} end

if not id and not reference:find('@', 1, true) then return {'noMember', false} end
if holder and holder ~= id then return {'emailTaken', false} end

local key, grown = PREFIX .. 'member:' .. (id or request), 0
for index = 5, #ARGV, 2 do grown = grown + growth(key, ARGV[index], ARGV[index + 1]) end
if not fits(grown + (id and 0 or MEMBER_BYTES), ARGV[4]) then return {'quota', false} end
charge(grown)

id = id or request
if email ~= '' and not holder then
  release_email(id)
  redis.call('HSET', key, '@email', email)
  redis.call('HSET', PREFIX .. 'member-ids', email, id)
  redis.call('ZADD', PREFIX .. 'member-emails', 0, email)
end
for index = 5, #ARGV, 2 do
  local field, value = ARGV[index], ARGV[index + 1]
  if value == '' then redis.call('HDEL', key, field) else redis.call('HSET', key, field, value) end
end
mark_done(request)
return {'stored', member_record(id)}
