-- Takes and releases unique locks.

local function lock_millis(seconds) return string.format('%d', math.max(1, (after(seconds) - now()) * 1000)) end

-- Answers the jid that holds the lock already, or false if it is now this job's.
local function take_lock(token, jid, seconds)
  return redis.call('SET', keys.lock(token), jid, 'NX', 'GET', 'PX', lock_millis(seconds))
end

local function release_lock(token, jid)
  if redis.pcall('GET', keys.lock(token)) == jid then redis.call('DEL', keys.lock(token)) end
end
