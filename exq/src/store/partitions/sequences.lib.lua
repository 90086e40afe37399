-- Sequences. A partition's hash `firsts` has the ticket of each one's first job, with `:dead` after it
-- while that job holds the sequence from the dead set. The other jobs wait in the sequence's list.

local function is_first(firsts, route)
  local first = redis.call('HGET', firsts, route.sequence)
  return first and first:match('^[^:]*') == route.ticket, first
end

-- Answers whether a job that arrives is the first of its sequence. If not, it now waits in line.
local function join_sequence(route, payload)
  local backlog = backlog_of(route.queue)
  local key, it = backlog.key, backlog.change(route.partition)
  local firsts = key.part(it.name, 'firsts')
  local was_first, first = is_first(firsts, route)
  if was_first or not first then
    if first ~= route.ticket then redis.call('HSET', firsts, route.sequence, route.ticket) end
    return true
  end
  if redis.call('LPUSH', key.sequence(it.name, route.sequence), payload) == 1 then
    redis.pcall('ZADD', key.part(it.name, 'sequences'), new_stamp(), route.sequence)
  end
  it.behind = it.behind + 1
  return false
end

-- Notes that so many jobs have left a sequence's list.
local function shorten_sequence(queue, partition, sequence, count)
  local backlog = backlog_of(queue)
  local it = backlog.change(partition)
  it.behind = math.max(0, it.behind - count)
  if redis.call('EXISTS', backlog.key.sequence(partition, sequence)) == 0 then
    redis.call('ZREM', backlog.key.part(partition, 'sequences'), sequence)
  end
end

local passed_bytes = 0

-- Places the next job of a sequence whose first has ended. Once a step has moved a page of bytes, it
-- leaves that to the next exchange, and answers false.
local function pass_on(queue, partition, sequence)
  local backlog = backlog_of(queue)
  local firsts, line = backlog.key.part(partition, 'firsts'), backlog.key.sequence(partition, sequence)
  if passed_bytes >= PAGE_BYTES and redis.call('EXISTS', line) == 1 then
    redis.call('HSET', firsts, sequence, '')
    redis.call('LPUSH', backlog.key.ended, partition .. ':' .. sequence)
    nudge(queue)
    return false
  end

  local payload, route
  -- An entry without a route is the gap of a job that this step is deleting.
  repeat
    payload = redis.call('RPOP', line)
    route = payload and route_of(payload)
  until route or not payload
  if not payload then return redis.call('HDEL', firsts, sequence) end

  passed_bytes = passed_bytes + #payload
  -- A job whose list can't be written waits in a set, from which the scheduler keeps trying.
  if not pcall(backlog.push, 'LPUSH', route, payload) then
    redis.call('ZADD', keys.routed('schedule'), now(), payload)
  end
  redis.call('HSET', firsts, sequence, route.ticket)
  shorten_sequence(queue, partition, sequence, 1)
  return true
end

-- Tells its sequence that a job has ended. Only the first job's end counts.
local function leave_sequence(route, is_dead)
  local firsts = backlog_of(route.queue).key.part(route.partition, 'firsts')
  if not is_first(firsts, route) then return end
  if is_dead and route.holds then return redis.call('HSET', firsts, route.sequence, route.ticket .. ':dead') end
  pass_on(route.queue, route.partition, route.sequence)
end
