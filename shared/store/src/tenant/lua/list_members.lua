-- Lists members by email.
-- Arguments: the email to begin after, how many.
-- Result: a list of {id, fields}.
-- include: paging

return records_after('member-emails', 'member-ids', 'member:', ARGV[1], ARGV[2])
