-- Moves stored schedules on and stores their ticks' jobs, unless they have changed since they were read.
--
-- ARGV: seconds by which a lock is cut short, then for each: name, the definition and the next tick that were seen,
--   the new next tick, when the tick was due or '' if it is skipped, and if not (an item)
-- Reply: for each {'overtaken', 'skipped', 'stored', 'conflict' or 'refused', the holder's jid or the reason}

local margin, definitions, fired = next_number(), keys.stored_schedules()

local function fire(name, time, item)
  -- A queue that can't be written is then the scheduler's problem, and the tick is not lost.
  if check_items({ item }) then item.due = now() end
  local problem = check_items({ item })
  if problem then return { 'refused', problem } end
  item.period = item.period - margin - math.max(0, now() - time)
  store_items({ item })
  if item.holder then return { 'conflict', item.holder } end
  redis.pcall('HSET', fired, name, time)
  return { 'stored', '' }
end

local answers = {}
while has_args() do
  local name, definition, seen, next_tick, time = next_arg(), next_arg(), next_number(), next_arg(), next_arg()
  local item = time ~= '' and read_items(1)[1]
  local is_as_seen = tonumber(redis.call('ZSCORE', keys.next_ticks, name)) == seen
    and (redis.call('HGET', definitions, name) or '') == definition
  if is_as_seen then redis.call('ZADD', keys.next_ticks, next_tick, name) end
  answers[#answers + 1] = not is_as_seen and { 'overtaken', '' } or item and fire(name, time, item) or { 'skipped', '' }
end
save_backlogs()
return answers
