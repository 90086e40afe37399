-- The registry of owners, what they declare, and signals to them.

-- Describes the owners of a ZRANGE ... WITHSCORES reply that `keep(node id)` accepts.
local function describe_owners(flat, keep)
  local found = {}
  for i = 1, #flat, 2 do
    local record = redis.call('HMGET', keys.owner(flat[i]), 'node', 'lease')
    if keep(record[1]) then found[#found + 1] = { flat[i], flat[i + 1], record[2] or '0' } end
  end
  return found
end

local function overdue_owners()
  local flat = redis.call('ZRANGEBYSCORE', keys.owners, '-inf', now(), 'WITHSCORES')
  return describe_owners(flat, function() return true end)
end

-- Partitions may be resting under a limit that has just ended, so each is to be looked at again.
local function review_partitions(topic, json)
  local queue = json:find('"each"', 1, true) and topic:match('^rules:(.*)')
  if not queue or redis.call('EXISTS', (keys.turns(queue))) == 0 then return end
  for _, other in ipairs(redis.call('HVALS', keys.topic(topic))) do
    if other == json then return end
  end
  redis.call('HSET', keys.backlog(queue).partitions, ':review', 0)
  nudge(queue)
end

-- An owner's hash keeps what it declares, as `declares:TOPIC`. While the owner counts as alive,
-- each declaration is also in its topic's hash, under the owner's id.
local function set_declared(owner, in_force)
  local record = redis.call('HGETALL', keys.owner(owner))
  for i = 1, #record, 2 do
    local topic = record[i]:match('^declares:(.*)')
    if topic and in_force then
      redis.call('HSET', keys.topic(topic), owner, record[i + 1])
    elseif topic and redis.pcall('HDEL', keys.topic(topic), owner) == 1 then
      pcall(review_partitions, topic, record[i + 1])
    end
  end
end

-- Leaves a signal for a minute. `spelling` is one of those that `keys.process` gives.
local function leave_signal(spelling, signal)
  redis.call('LPUSH', spelling.signals, signal)
  redis.call('EXPIRE', spelling.signals, 60)
end
