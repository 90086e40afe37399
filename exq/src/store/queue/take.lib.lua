-- Takes the next jobs of a queue. The caller must put them in slots before anything that can fail.

-- Takes at most `want` jobs for an owner, as far as the queue's limits allow, and at most a page. `pop`
-- is the command for the queue's front, and `finished` slots of the lane are not yet emptied.
--
-- Answers the share, and {jobs, drained, rest, is_rated, problem}.
local function take(pop, queue, owner, want, finished)
  local taken, has_turns, routed = { jobs = {} }, redis.call('EXISTS', keys.turns(queue)) > 0, 0
  local function attempt(step, ...)
    local succeeded, result = pcall(step, ...)
    if succeeded then return result end
    save_backlogs()
    taken.problem, taken.is_damaged = 'the partitions of ' .. queue .. ': ' .. problem_of(result), true
  end

  if has_turns then routed = attempt(wake_partitions, queue) or 0 end
  local share = ration(queue, owner, want, finished, routed)
  if not has_turns and share.each then attempt(wake_partitions, queue) end
  if not (has_turns or share.each) then
    take_plain(pop, queue, share.allowed, taken)
  elseif not taken.is_damaged then
    attempt(take_turns, pop, queue, share, taken)
  end
  return share, taken
end
