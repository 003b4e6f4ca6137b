-- Carries out a batch of member and leaderboard steps. A write leaves its result under its effect
-- key, so it happens once however often it is sent.
-- Arguments: ms to keep an uncommitted effect, ms to keep a committed one, the most entries of the ledger to keep or
--   '', then items. An item is 'release' and an effect key; or an action ('read', 'add', 'subtract', 'set' or
--   'setSecret'), email or id, leaderboard id or '', read key or '', value, and the id for a member to create or ''. A
--   read creates none, and gives the email as the id. A write goes on with its effect key, the time after which it must
--   not be written, and its origin for the ledger.
--   The value to subtract is negated already. A read of a score may have a value too, and then
--   gives the rank that this score would have. 'setSecret' keeps its value out of the ledger.
-- Result: for each item 'OUTCOME MEMBER_ID RANK VALUE'; id and value may be empty. The outcome is 'done',
--   'noMember', 'noBoard', 'outOfRange' or 'tooLate'.
-- include: clock, member, rank, sum, logs, usage

local grown = 0

local function bare(outcome) return outcome .. '  0 ' end

local function release(effect)
  redis.call('PEXPIRE', PREFIX .. 'effect:' .. effect, ARGV[2])
  return ''
end

local function act(action, reference, board, field, value, new_id, effect, not_after, origin)
  local marker = effect and PREFIX .. 'effect:' .. effect
  if marker then
    local earlier = redis.call('GET', marker)
    if earlier then return 'done ' .. earlier end
    if NOW > tonumber(not_after) then return bare('tooLate') end
  end

  local on_board = board ~= ''
  if on_board and redis.call('HEXISTS', PREFIX .. 'boards', board) == 0 then return bare('noBoard') end
  local id = find_member(reference)
  if not id and new_id == '' then return bare('noMember') end
  if not id then id = action == 'read' and reference or give_email(new_id, reference) end

  local key = PREFIX .. (on_board and 'board:' .. board .. ':scores' or 'member:' .. id)
  if on_board then field = id end
  local stored = redis.call('HGET', key, field)
  if action == 'read' then
    local ranked = value ~= '' and value or stored
    return 'done ' .. id .. ' ' .. (on_board and ranked and rank_of(board, ranked) or '0') .. ' ' .. (stored or '')
  end
  if action == 'add' or action == 'subtract' then
    value = sum(stored or '0', value)
    if not value then return bare('outOfRange') end
  end

  local rank = '0'
  if not on_board then grown = grown + field_bytes(field, #value) - field_bytes(field, stored and #stored or 0) end
  local is_new = redis.call('HSET', key, field, value) == 1
  if on_board then
    grown = grown + (is_new and SCORE_BYTES or 0)
    redis.call('ZADD', PREFIX .. 'board:' .. board .. ':ranks', value, id)
    rank = rank_of(board, value)
  end
  local write = { member = id, field = not on_board and field, board = board, action = action }
  write.before, write.after, write.email = stored, value, reference ~= id and reference
  if action == 'setSecret' then write.action, write.after = 'set', 'null' end
  record_write(ARGV[3], origin, write)
  local result = id .. ' ' .. rank .. ' ' .. value
  redis.call('SET', marker, result, 'PX', ARGV[1])
  return 'done ' .. result
end

local ARGUMENTS_OF = { release = 2, read = 6 }
local results, first = {}, 4
while ARGV[first] do
  local after = first + (ARGUMENTS_OF[ARGV[first]] or 9)
  results[#results + 1] = ARGV[first] == 'release' and release(ARGV[first + 1]) or act(unpack(ARGV, first, after - 1))
  first = after
end
charge(grown)
return results
