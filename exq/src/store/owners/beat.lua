-- Renews an owner's lease, publishes its process record, and reports what needs recovering.
--
-- ARGV: owner, lease, stopping (1 or 0), the record's `info`, count and its other fields and values, then of
--   the busy list: the revision to change or '', the new revision, the new size, count and the names of the jobs that
--   have ended, count and the names and JSON of those that have started, and perhaps (figures)
-- Reply: false if the owner is not registered, else
--   {now, overdue owners, whether there are orphans, whether the busy list is as expected}

local owner, lease, is_stopping, info = next_arg(), next_number(), next_arg() == '1', next_arg()
local first_field, last_field = next_range()
local base, revision, size = next_arg(), next_arg(), next_number()
local first_ended, last_ended = next_range()
local first_started, last_started = next_range()
local ttl = math.max(60, math.ceil(lease))

-- Every write goes to the AOF and the replicas, so nothing long is written unless it has changed.
local function write_record()
  for _, spelling in ipairs(keys.process(owner)) do
    redis.call('HSET', spelling.record, 'beat', now(), unpack(ARGV, first_field, last_field))
    if redis.call('HGET', spelling.record, 'info') ~= info then redis.call('HSET', spelling.record, 'info', info) end
    redis.call('EXPIRE', spelling.record, ttl)
    redis.call('SADD', spelling.processes, owner)
  end
end

local function update_busy_list()
  local stored = redis.call('HGET', keys.owner(owner), 'work')
  if base ~= '' and base ~= stored then return false end
  local is_whole = true
  for _, key in ipairs({ keys.busy(owner) }) do
    if base == '' then redis.call('DEL', key) end
    call_on('HDEL', key, ARGV, first_ended, last_ended)
    call_on('HSET', key, ARGV, first_started, last_started)
    redis.call('EXPIRE', key, ttl)
    -- The list may have expired, and Exq deletes every process's when it prunes one.
    is_whole = is_whole and redis.call('HLEN', key) == size
  end
  if revision ~= stored then redis.call('HSET', keys.owner(owner), 'work', revision) end
  return is_whole
end

if not redis.call('ZSCORE', keys.owners, owner) then return false end
redis.call('ZADD', keys.owners, now() + lease, owner)
if redis.call('HDEL', keys.owner(owner), 'lapsed') == 1 then set_declared(owner, true) end
if is_stopping then redis.call('HSET', keys.owner(owner), 'stopping', 1) end

-- The records are for display only, so a failure to write them must not fail the beat.
pcall(write_record)
if has_args() then pcall(add_figures, owner) end
local updated, is_whole = pcall(update_busy_list)

return {
  now_text(),
  overdue_owners(),
  redis.call('EXISTS', keys.orphans),
  updated and is_whole and 1 or 0,
}
