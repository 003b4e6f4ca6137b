-- Reads a member.
-- Arguments: email or id.
-- Result: {id, fields}, or nil.
-- include: member

local id = find_member(ARGV[1])
return id and member_record(id)
