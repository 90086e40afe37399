-- What transfer.lua does, for its commonest case: plain jobs that go from a set to the backs of their queues,
-- with no effects. Each queue's jobs share three commands.
--
-- ARGV: the set, then for each queue: its push command, its name, count and the entries, count and what
--   arrives for each, which is empty if it is the same bytes
-- Reply: for each entry 1 (moved), 0 (gone) or an error's text

local set, answers, is_taken = keys[next_arg()], {}, {}

while has_args() do
  local push, queue, first, last = next_arg(), next_arg(), next_range()
  local first_rewritten, answered = next_range(), #answers
  local leaving, arriving, count = {}, {}, 0
  for i, score in ipairs(redis.call('ZMSCORE', set, unpack(ARGV, first, last))) do
    local entry, rewritten = ARGV[first + i - 1], ARGV[first_rewritten + i - 1]
    local is_there = score and not is_taken[entry]
    answers[answered + i], is_taken[entry] = is_there and 1 or 0, true
    if is_there then
      count = count + 1
      leaving[count], arriving[count] = entry, rewritten ~= '' and rewritten or entry
    end
  end

  local problem = count > 0 and place_all(push, queue, arriving, 1, count)
  call_on('ZREM', set, leaving, 1, problem and 0 or count)
  for i = answered + 1, problem and #answers or 0 do
    if answers[i] == 1 then answers[i] = push .. ' ' .. queue .. ': ' .. problem end
  end
end
return answers
