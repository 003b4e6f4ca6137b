-- Stores the reply of a command that changed nothing, so that no other worker carries it out after it was refused.
-- Result: {'answered', reply} or {'late'}.
-- include: command

return answer()
