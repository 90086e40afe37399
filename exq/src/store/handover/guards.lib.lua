-- What keeps a step from happening twice. `mod.rs` describes the scheme.

local function hold_outbox(key, lease)
  redis.call('HSET', key, 'renewed', now(), 'lapses', after(lease))
  -- A note of rows must outlast any outage.
  if (redis.call('HGET', key, 'rows') or '') ~= '' then return redis.call('PERSIST', key) end
  redis.call('PEXPIREAT', key, ('%d'):format(after(lease) * 1000))
end

local function note_prepared(id, jid, seconds) redis.call('SET', keys.prepared(id), jid, 'EX', seconds) end

-- Reads '', or 'prepared' with an id and the seconds for which it is recognised, or 'relay' with an outbox, its
-- epoch, a lease and a note of rows. Answers whether the step may happen, and a function to call once it has,
-- with whether it was the last.
local function read_guard()
  local kind = next_arg()
  if kind == 'prepared' then
    local id, seconds = next_arg(), next_arg()
    return redis.call('EXISTS', keys.prepared(id)) == 0, function(is_last)
      if is_last then note_prepared(id, '', seconds) end
    end
  elseif kind == 'relay' then
    local key, epoch, lease, rows = keys.outbox(next_arg()), next_arg(), next_number(), next_arg()
    return redis.call('HGET', key, 'epoch') == epoch, function(is_last)
      if is_last then redis.call('HSET', key, 'epoch', ('%.0f'):format(epoch + 1), 'rows', rows) end
      hold_outbox(key, lease)
    end
  end
  return true, function() end
end
