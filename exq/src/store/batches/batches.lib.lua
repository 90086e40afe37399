-- Counts a batch's members, and fires its callbacks.
--
-- This runs among the writes of other steps, so a key of the wrong type must not stop the script.

-- In the index, the score of a batch with pending members is LIVE plus its time of creation. The
-- score of any other batch is its time of expiry, which is always below LIVE.
local LIVE = 1e11

local function expire(key, time) redis.call('PEXPIREAT', key, string.format('%d', time * 1000)) end

-- The index lasts as long as its last batch.
local function expire_index()
  local latest = tonumber(redis.call('ZRANGE', keys.batches, -1, -1, 'WITHSCORES')[2])
  if latest and latest < LIVE then expire(keys.batches, latest) end
end

-- Answers whether a member's fate changed its batch.
local function move_member(id, jid, action)
  local _, pending, failed = keys.batch(id)
  if action == 'done' then
    return redis.pcall('SREM', pending, jid) == 1 or redis.pcall('SREM', failed, jid) == 1
  elseif action == 'drop' or action == 'dead' then
    return redis.pcall('SMOVE', pending, failed, jid) == 1
  end
  return redis.pcall('SMOVE', failed, pending, jid) == 1
end

-- The ids in order, and also as keys.
local changed_batches = {}

local function note_member(id, jid, action)
  if move_member(id, jid, action) and not changed_batches[id] then
    changed_batches[id], changed_batches[#changed_batches + 1] = true, id
  end
end

local function enqueue_callback(push, queue, payload, delay, time)
  local due = math.max(after(delay), time)
  deliver(push, queue, payload:sub(1, -2) .. string.format(',"enqueued_at":%.6f}', due), due)
end

-- Callbacks are deleted as they are enqueued, so each fires once.
local function fire(key, field)
  local packed = redis.call('HGET', key, field)
  if not packed then return end
  for _, callback in ipairs(cmsgpack.unpack(packed)) do
    enqueue_callback(unpack(callback))
  end
  redis.call('HDEL', key, field)
end

-- Ends a step that changed a batch.
local function conclude_batch(id)
  local key, pending, failed = keys.batch(id)
  local created, holds = unpack(redis.pcall('HMGET', key, 'created', 'holds'))
  if not tonumber(created) then return end

  if redis.call('EXISTS', pending) == 1 then
    if redis.pcall('ZADD', keys.batches, 'CH', LIVE + created, id) == 0 then return end
    for _, each in ipairs({ key, failed, keys.batches }) do redis.call('PERSIST', each) end
    return
  end

  redis.pcall('SREM', keys.cancelled, id)
  local succeeded = redis.call('EXISTS', failed) == 0
  if (tonumber(holds) or 0) <= 0 then
    if succeeded then fire(key, 'on_success') end
    fire(key, 'on_complete')
  end

  local expiry = after(batch_kept_for(not succeeded))
  expire(key, expiry)
  expire(failed, expiry)
  if not error_of(redis.pcall('ZADD', keys.batches, expiry, id)) then expire_index() end
end

local function conclude_changed_batches()
  for _, id in ipairs(changed_batches) do conclude_batch(id) end
end

-- Those of the cancelled batches that any of the payloads seems to be a member of.
local function cancelled_batches(payloads)
  local found, seen = {}, {}
  for _, payload in ipairs(redis.call('EXISTS', keys.cancelled) == 1 and payloads or {}) do
    local _, from = payload:find('"exq_batch":"', 1, true)
    while from do
      local id = payload:match('^[^"]*', from + 1)
      found[#found + 1] = not seen[id] and redis.pcall('SISMEMBER', keys.cancelled, id) == 1 and id or nil
      seen[id], _, from = true, payload:find('"exq_batch":"', from, true)
    end
  end
  return found
end
