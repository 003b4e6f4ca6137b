-- Keeps a reply that changes nothing, so that no other worker carries the command out after it was refused.
-- Gives {'answered', reply} or {'late'}.
-- include: command

return answer()
