-- Describes up to a page of a queue's partitions.
--
-- ARGV: queue, limit, then 'named' and a name | 'largest' | 'oldest' and the stamp to begin after | 'adjusted'
-- Reply: the time, after a row for each: {name, stamp, {high, normal, low}, plain, behind, running,
--   its score in the rotation, the end of its pause, its own limits}. What it lacks is false.

local queue, limit, pick, value = next_arg(), next_number(), next_arg(), next_arg()
local backlog = backlog_of(queue)
local key = backlog.key

local function adjusted()
  local names, seen = redis.call('ZREVRANGEBYSCORE', key.pauses, '+inf', '(' .. now_text(), 'LIMIT', 0, limit), {}
  for _, name in ipairs(names) do seen[name] = true end
  for _, name in ipairs(redis.call('HRANDFIELD', key.overrides, limit)) do
    names[#names + 1] = not seen[name] and #names < limit and name or nil
  end
  return names
end

local names = pick == 'named' and { value }
  or pick == 'largest' and redis.call('ZREVRANGE', key.sizes, 0, limit - 1)
  or pick == 'oldest' and redis.call('ZRANGEBYSCORE', key.ages, '(' .. value, '+inf', 'LIMIT', 0, limit)
  or adjusted()

local rows = {}
for i, it in ipairs(backlog.load(names)) do
  local name, running = it.name, it.running
  if name == '' then
    running = math.max(0, count_running(queue) - (redis.call('HGET', key.partitions, ':running') or 0))
  end
  rows[i] = {
    name, tonumber(redis.call('ZSCORE', key.ages, name)) or 0, { it.high, it.normal, it.low },
    it.plain, it.behind, running, redis.call('ZSCORE', key.rotation, name),
    redis.call('ZSCORE', key.pauses, name), redis.call('HGET', key.overrides, name),
  }
end
return { rows, now_text() }
