-- Pauses or resumes a partition, or gives it limits of its own.
--
-- ARGV: queue, partition, then 'pause' | 'hold' and seconds | 'resume' | 'limits' and their JSON or ''
-- Reply: 1 if that was a change, else 0

local queue, name, action, value = next_arg(), next_arg(), next_arg(), next_arg()
local backlog = backlog_of(queue)
local key = backlog.key

local function set_pause()
  local expired = math.min(redis.call('ZCOUNT', key.pauses, '-inf', now()), PAGE_JOBS)
  if expired > 0 then redis.call('ZREMRANGEBYRANK', key.pauses, 0, expired - 1) end
  local changed
  if action == 'resume' then
    changed = (tonumber(redis.call('ZSCORE', key.pauses, name)) or 0) > now()
    redis.call('ZREM', key.pauses, name)
  else
    changed = redis.call('ZADD', key.pauses, 'GT', 'CH', action == 'hold' and after(value) or '+inf', name) == 1
  end
  -- The key lasts as long as its longest pause.
  local last = tonumber(redis.call('ZRANGE', key.pauses, -1, -1, 'WITHSCORES')[2])
  if last == math.huge then
    redis.call('PERSIST', key.pauses)
  elseif last then
    redis.call('PEXPIREAT', key.pauses, string.format('%d', math.ceil(last * 1000)))
  end
  return changed
end

local function set_limits()
  local before = redis.call('HGET', key.overrides, name) or ''
  if value == '' then redis.call('HDEL', key.overrides, name) else redis.call('HSET', key.overrides, name, value) end
  return before ~= value
end

local changed = (action == 'limits' and set_limits or set_pause)()
if action == 'pause' or action == 'limits' and value ~= '' then redis.pcall('SADD', keys.queues, queue) end
if action == 'resume' or action == 'limits' then
  backlog.wake(backlog.change(name))
  backlog.save()
end
return changed and 1 or 0
