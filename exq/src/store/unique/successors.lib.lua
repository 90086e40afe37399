-- Locks whose holders give way to later jobs. `mod.rs` describes the scheme.

-- The jid that holds a lock, and that job's record if the job gives way.
local function find_yielding(token)
  local jid = redis.call('GET', keys.lock(token))
  local record = jid and read_record(jid)
  local is_live = record and record.state and record.state ~= 'dead' and record.state ~= 'closed'
  return jid, is_live and redis.call('HGET', record.key, 'token') == token and record
end

-- An operator may have deleted a successor, or run it already.
local function successor_of(record)
  local successor = record.successor and read_record(record.successor)
  return successor and successor.set == 'schedule' and tonumber(successor.score) == NEVER and successor
end

-- Whether a job is in a run, which a rest or a recovery doesn't end.
local function is_under_way(record) return record.owner and not record.ending end

-- The latest time to which later jobs may put off the run of a job that has never started.
local function deadline_of(record)
  return not (record.owner or record.ending) and tonumber(redis.call('HGET', record.key, 'deadline'))
end

-- Ends a waiting job. One in a list stays there until a worker drops it, since finding it would be a scan.
local function dismiss(record, ending)
  if record.ending then return end
  local payload, shelf = locate(record)
  finish(record, ending, 'null')
  if not payload then
    mark_cancelled(record, 'lock')
    return store_ending(record)
  end
  redis.call('ZREM', shelf, payload)
  close_record(record)
  local route = parse_route(record.route)
  if route.sequence then leave_sequence(route, false) end
end

-- Puts an item in the place of the lock's waiting job, or behind its running one. Otherwise answers the jid of
-- the job that keeps the item from being stored.
local function take_or_replace(item)
  local jid, holder = find_yielding(item.token)
  if jid and not holder then return jid end

  -- Past its deadline a queued job keeps its place, or a stream of calls would send it to the back for ever.
  local is_overdue = holder and not holder.set and (deadline_of(holder) or NEVER) <= now()
  local replaced = holder and (successor_of(holder) or not (is_under_way(holder) or is_overdue) and holder)

  local deadline = item.within > 0 and (replaced and deadline_of(replaced) or after(item.within))
  local due = math.max(now(), math.min(item.due or now(), deadline or NEVER))
  local millis = lock_millis(due - now() + item.period)
  item.due, item.fields = due > now() and due or nil, { 'token', item.token, 'deadline', deadline or '' }
  if replaced then dismiss(replaced, 'superseded') end
  if not holder or replaced == holder then
    redis.call('SET', keys.lock(item.token), item.jid, 'PX', millis)
    return nil
  end
  redis.call('HSET', holder.key, 'successor', item.route.record)
  redis.call('PEXPIRE', keys.lock(item.token), millis, 'GT')
  item.due, item.fields = NEVER, { 'due', due, 'unlocks', after(millis / 1000), unpack(item.fields) }
end

-- Gives the lock of a job that has ended to its successor, and lets that one run.
local function start_successor(record)
  local successor = successor_of(record)
  redis.call('HDEL', record.key, 'successor')
  if not successor then return end
  local token, due, unlocks = unpack(redis.call('HMGET', successor.key, 'token', 'due', 'unlocks'))
  release_lock(token, record.id)
  take_lock(token, successor.id, unlocks - now())
  if tonumber(due) <= now() then return requeue(successor, 'LPUSH') end
  local payload, shelf = locate(successor)
  redis.call('ZADD', shelf, due, payload)
  redis.call('HSET', successor.key, 'score', due)
end

-- Deletes the jobs that wait under a lock, and answers whether there were any.
local function withdraw_waiting(token)
  local _, holder = find_yielding(token)
  local successor = holder and successor_of(holder)
  if successor then dismiss(successor, 'deleted') end
  if not holder or holder.ending or is_under_way(holder) then return successor and true end
  dismiss(holder, 'deleted')
  redis.call('DEL', keys.lock(token))
  return true
end
