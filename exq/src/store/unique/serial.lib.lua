-- Serial locks, in Exq's layout. `mod.rs` describes the scheme.

local function decode_object(json)
  local is_read, value = pcall(cjson.decode, json)
  return is_read and type(value) == 'table' and value or {}
end

local function set_until(key, value, millis) redis.call('SET', key, value, 'PXAT', string.format('%d', millis)) end

local function mark_started(token, jid)
  local expiry = redis.call('PEXPIRETIME', keys.lock(token))
  if redis.pcall('GET', keys.lock(token)) ~= jid or expiry <= 0 then return end
  local started, _, started_here = keys.serial(token)
  set_until(started, jid, expiry)
  set_until(started_here, jid, expiry)
end

-- An operator may have deleted a parked job, or run it already.
local function still_waits(deferred)
  if not deferred.exq_parked then return true end
  return redis.call('ZSCORE', shelf_of('schedule', route_of(deferred.job)), deferred.job)
end

-- Takes the lock for an item, or defers the item, or else answers the jid of the job that stands for it.
local function take_or_defer(item)
  local holder = take_lock(item.token, item.jid, item.wait + item.period)
  if not holder then return nil end
  local started, pending, started_here = keys.serial(item.token)
  local deferred, expiry = decode_object(redis.pcall('GET', pending)), redis.call('PEXPIRETIME', keys.lock(item.token))
  if deferred.parent_jid == holder and still_waits(deferred) then return tostring(deferred.jid) end
  if redis.pcall('GET', started) ~= holder or expiry <= 0 then return holder end

  local is_parked = item.route ~= nil or redis.pcall('GET', started_here) == holder
  deferred = { parent_jid = holder, jid = item.jid, job = ARGV[item.first], score = item.due or 0 }
  deferred.exq_parked, deferred.exq_push = is_parked, item.push
  set_until(pending, cjson.encode(deferred), expiry)
  item.due, item.is_stored = math.max(item.due or 0, expiry / 1000), not is_parked
end

local function start_deferred(token, deferred)
  local payload, due = deferred.job, math.max(tonumber(deferred.score) or 0, now())
  local job, route = decode_object(payload), route_of(payload)
  if deferred.exq_parked and redis.call('ZREM', shelf_of('schedule', route), payload) == 0 then return end
  local push, queue = deferred.exq_push or 'LPUSH', type(job.queue) == 'string' and job.queue or 'default'
  local set = deliver(push, queue, payload, due)
  if route and route.record then note_move(read_record(route.record), route, set or push, queue, set and due) end
  take_lock(token, deferred.jid, due - now() + (tonumber(job.unique_for) or 0))
end

-- Notes that a job has ended. A holder's lock passes to the job that is deferred behind it.
local function pass_lock(token, jid)
  if redis.pcall('GET', keys.lock(token)) ~= jid then return end
  local started, pending, started_here = keys.serial(token)
  local deferred = decode_object(redis.pcall('GET', pending))
  redis.call('DEL', keys.lock(token), started, pending, started_here)
  if deferred.parent_jid == jid then pcall(start_deferred, token, deferred) end
end
