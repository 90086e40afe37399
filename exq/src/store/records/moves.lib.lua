-- Keeps a record true while its job moves.

-- By record, what an effect has said of the fate that follows it: {ending, text, entry}.
local conclusions = {}

local function conclude(id, ending, text, entry) conclusions[id] = { ending = ending, text = text, entry = entry } end

local function forget_work(record)
  local id = record.id
  redis.call('DEL', keys.of_job('journal', id), keys.of_job('events', id), keys.of_job('checkpoint', id))
  withdraw(record)
end

-- Makes a job run from the top.
local function restart(id)
  local record = read_record(id)
  if not record.state then return end
  forget_work(record)
  redis.call('HDEL', record.key, 'news', 'bytes', 'progress')
end

-- Forgets a job that is nowhere any more, but for how it ended, which is kept for as long as it asked.
local function close_record(record)
  forget_work(record)
  local index = record.jid and keys.of_job('jid', record.jid)
  index = index and redis.call('GET', index) == record.id and index
  if not record.keep then return redis.call('DEL', record.key, index or record.key) end
  store_ending(record)
  redis.call('HSET', record.key, 'state', 'closed', 'set', '', 'score', '')
  local expiry = ('%d'):format(after(record.keep) * 1000)
  redis.call('PEXPIREAT', record.key, expiry)
  if index then redis.call('PEXPIREAT', index, expiry) end
end

-- Takes back the ending of a job that runs again. A child reports to its parent once more.
local function revive(record)
  record.ending, record.cancel = false, false
  redis.call('HDEL', record.key, 'ending', 'text', 'cancel')
  redis.call('PERSIST', record.key)
  local index = record.jid and keys.of_job('jid', record.jid)
  if index and (redis.call('GET', index) or record.id) == record.id then redis.call('SET', index, record.id) end
  append('RPUSHX', record.id, '{"revived":{"at":' .. now_text() .. '}}')

  local parent = record.siblings and read_record(parent_of(record))
  local length = parent and append('RPUSHX', parent.id, child_entry(record.id, 'revived', 'null')) or 0
  if length == 0 then return end
  redis.call('ZADD', keys.of_job('children', brood_of(parent)), record.call, record.id)
  redis.call('HSET', record.key, 'siblings', parent.brood)
  redis.call('HSET', parent.key, 'news', length)
end

-- The action, target and payload that a fate really has, given its job's record. A job rests only if it has
-- read all that it must, and a cancelled one goes to its queue instead of any set but `dead`.
local function steer(record, action, target, payload)
  if action == 'resting' then
    local seen, time, queue = target:match('^(%d+) (%S+) (.*)$')
    local is_current = record.state == 'running' and not record.stale and (record.news or 0) + 0 <= seen + 0
    record.queue = queue
    if is_current and not record.cancel then return action, time, payload end
    return 'LPUSH', queue, woken(payload)
  elseif record.cancel and record.state ~= 'dead' and record.queue and (action == 'retry' or action == 'schedule') then
    return 'RPUSH', record.queue, payload
  end
  return action == 'dead' and record.cancel and record.cancel ~= 'caller' and 'drop' or action, target, payload
end

local ENDINGS = { done = 'succeeded', drop = 'deleted', dead = 'dead' }

local function note_ending(record, action)
  local told = conclusions[record.id] or {}
  local ending = told.ending or ENDINGS[action]
  if record.cancel and action ~= 'done' then ending = 'cancelled' end
  if ending == 'cancelled' and not record.cancel then mark_cancelled(record, 'caller') end
  if (told.entry or '') ~= '' then append('RPUSHX', record.id, told.entry) end
  finish(record, ending, told.text or 'null')
  conclusions[record.id] = nil
end

-- Notes a fate that has been carried out. `score` is given if the job is now in the set that `action` names.
-- `source` is the set that it came from, if any.
local function note_move(record, route, action, target, score, source)
  -- After Redis has lost data there may be two of a job, and nothing would wake the one that rests or is a successor.
  local is_parked = record.set == 'schedule' and tonumber(record.score) == NEVER and tonumber(score) ~= NEVER
  if (record.state == 'resting' or is_parked) and source ~= record.set then
    local other, shelf = locate(record)
    if other then redis.call('ZREM', shelf, other) end
  end

  local state = action == 'resting' and 'resting' or 'waiting'
  if ENDINGS[action] then
    note_ending(record, action)
    if not score then return close_record(record) end
    state = 'dead'
    if record.state == 'closed' then redis.call('PERSIST', record.key) end
  elseif record.state == 'dead' or record.state == 'closed' then
    revive(record)
  elseif record.cancel then
    finish(record, 'cancelled', '"cancelled"')
  end
  store_ending(record)
  -- A job that has failed gives way again, until its retry starts.
  if action == 'retry' then redis.call('HDEL', record.key, 'owner', 'deadline') end
  local queue = (action == 'LPUSH' or action == 'RPUSH') and target or record.queue or ''
  local set = score and action or ''
  redis.call('HSET', record.key, 'state', state, 'queue', queue, 'route', route.text, 'set', set, 'score', score or '')
end
