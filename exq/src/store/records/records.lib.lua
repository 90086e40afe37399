-- Reads a record, adds to its journal, and wakes or cancels its job.
--
-- This runs among the writes of other steps, whose callers keep a failure here from stopping the script.

local RECORD_FIELDS = {
  'state', 'ending', 'cancel', 'queue', 'route', 'set', 'score', 'owner', 'stale', 'news', 'keep', 'jid', 'brood',
  'siblings', 'call', 'successor',
}
local JOURNAL_BYTES = 32 * 1024 * 1024
-- Smaller entries are not counted toward that, which saves most appends a call.
local COUNTED_BYTES = 256

-- An empty field reads as false. So does every field of a record that is not there.
local function read_record(id)
  local record = { id = id, key = keys.of_job('job', id) }
  local values = redis.pcall('HMGET', record.key, unpack(RECORD_FIELDS))
  for i, name in ipairs(RECORD_FIELDS) do record[name] = values[i] ~= '' and values[i] end
  return record
end

local function has_room_for(id, bytes)
  return bytes <= COUNTED_BYTES or (redis.call('HGET', keys.of_job('job', id), 'bytes') or 0) + bytes <= JOURNAL_BYTES
end

-- Answers the journal's length. `command` is RPUSH, or RPUSHX to add only to a journal that is there.
local function append(command, id, entry)
  local length = redis.call(command, keys.of_job('journal', id), entry)
  if length > 0 and #entry > COUNTED_BYTES then redis.call('HINCRBY', keys.of_job('job', id), 'bytes', #entry) end
  return length
end

-- The payload of a job that is in a set, and its shelf. A set orders entries of one score by their bytes,
-- so the payload comes right after the text that it opens with.
local function locate(record)
  if not (record.set and record.route) then return nil end
  local shelf, opening = shelf_of(record.set, parse_route(record.route)), '{"exq_route":"' .. record.route .. '"'
  redis.call('ZADD', shelf, record.score, opening)
  local rank = redis.call('ZRANK', shelf, opening)
  redis.call('ZREM', shelf, opening)
  local found = redis.call('ZRANGE', shelf, rank, rank)[1]
  return found and found:sub(1, #opening) == opening and found or nil, shelf
end

-- A resting job's payload has no `enqueued_at`.
local function woken(payload) return payload:sub(1, -2) .. ',"enqueued_at":' .. now_text() .. '}' end

-- How many bytes of payloads this step has taken from sets for their records.
local requeued = { bytes = 0 }

-- Moves a job from its set to its queue, and answers its payload.
local function requeue(record, push)
  local found, shelf = locate(record)
  if not found then return nil end
  local payload = record.set == 'resting' and woken(found) or found
  requeued.bytes = requeued.bytes + #payload
  if place(push, record.queue, payload, route_of(payload)) then
    -- The queue can't be written, so the scheduler keeps trying.
    redis.call('ZADD', shelf, now(), found)
    redis.call('HSET', record.key, 'score', now())
    return nil
  end
  redis.call('ZREM', shelf, found)
  redis.call('HSET', record.key, 'state', 'waiting', 'set', '', 'score', '')
  return payload
end

-- Says that a job must read its journal up to this length, and wakes the job if it rests.
local function wake(id, length)
  local record = read_record(id)
  redis.call('HSET', record.key, 'news', length)
  if record.state == 'resting' then requeue(record, 'LPUSH') end
end

local function child_entry(id, report, text)
  return ('{"child":{"id":"%s","at":%s,"report":"%s","text":'):format(id, now_text(), report) .. text .. '}}'
end

local function parent_of(record) return record.siblings and record.siblings:match('^%x+') end

-- The name of a job's set of unfinished children. A withdrawn brood's name is never used again.
local function brood_of(record)
  if not record.brood then
    record.brood = ('%s:%.0f'):format(record.id, new_stamp())
    redis.call('HSET', record.key, 'brood', record.brood)
  end
  return record.brood
end

-- Notes how a job has ended, unless it had, and tells its parent. The caller stores `ending` and `text`.
local function finish(record, ending, text)
  if record.ending then return end
  record.ending, record.text = ending, text
  local siblings, parent = record.siblings and keys.of_job('children', record.siblings), parent_of(record)
  if not siblings or redis.call('ZREM', siblings, record.id) == 0 then return end
  if ending == 'succeeded' and not has_room_for(parent, #text) then ending, text = 'oversized', 'null' end
  local length = append('RPUSHX', parent, child_entry(record.id, ending, text))
  if length > 0 and (ending ~= 'succeeded' or redis.call('ZCOUNT', siblings, record.call, record.call) == 0) then
    wake(parent, length)
  end
end

local function store_ending(record)
  if record.text then redis.call('HSET', record.key, 'ending', record.ending, 'text', record.text) end
end

local withdrawals = { are_new = false }

-- Has the children of one call cancelled, or those of every call. `continue_withdrawals` does it.
local function withdraw(record, call)
  if not record.brood then return end
  if redis.call('EXISTS', keys.of_job('children', record.brood)) == 1 then
    redis.call('LPUSH', keys.withdrawals, record.brood .. ' ' .. (call or ''))
    withdrawals.are_new = true
  end
  if call then return end
  redis.call('HDEL', record.key, 'brood')
  record.brood = false
end

local function mark_cancelled(record, by)
  record.cancel = by
  redis.call('HSET', record.key, 'cancel', by)
  append('RPUSH', record.id, '{"cancelled":{"at":' .. now_text() .. '}}')
  withdraw(record)
end

-- Cancels a job for its `parent` or a `caller`. A running one ends when it leaves its slot. Any other has
-- ended now, and is put where a worker will soon dispose of it.
--
-- Answers whether it was still to be cancelled, and its payload if that has moved.
local function cancel(record, by)
  if not record.state or record.ending or record.cancel then return false end
  mark_cancelled(record, by)
  if record.state == 'running' then
    leave_signal(keys.process(record.owner)[1], 'ABORT:record:' .. record.id)
    return true
  end
  finish(record, 'cancelled', '"cancelled"')
  store_ending(record)
  return true, requeue(record, 'RPUSH')
end

-- Cancels up to about half a page of withdrawn children. Answers whether more may be left.
local function continue_withdrawals()
  local room = PAGE_JOBS / 2
  while room > 0 and requeued.bytes < PAGE_BYTES do
    local brood, call = (redis.call('LINDEX', keys.withdrawals, -1) or ''):match('^(%S+) (%d*)$')
    if not brood then return false end
    local children, is_all = keys.of_job('children', brood), call == ''
    local id = redis.pcall('ZRANGEBYSCORE', children, is_all and 0 or call, is_all and '+inf' or call, 'LIMIT', 0, 1)[1]
    if id then
      redis.call('ZREM', children, id)
      pcall(cancel, read_record(id), 'parent')
    else
      redis.call('RPOP', keys.withdrawals)
    end
    room = room - 1
  end
  return true
end
