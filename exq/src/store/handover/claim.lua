-- Gives an outbox a new epoch, unless another relay's lease is running.
--
-- ARGV: outbox, relay, lease
-- Reply: false, or {the epoch, the note of rows}

local key, relay, lease = keys.outbox(next_arg()), next_arg(), next_number()
local holder, renewed, lapses, epoch, rows =
  unpack(redis.call('HMGET', key, 'relay', 'renewed', 'lapses', 'epoch', 'rows'))

-- A lease from the future was given before the clock was set back.
if holder and holder ~= relay and tonumber(renewed) <= now() and now() < tonumber(lapses) then return false end

-- The clock keeps epochs rising after the key has expired, or Redis has lost it.
epoch = ('%.0f'):format(math.max((epoch or 0) + 1, now() * 1e6))
redis.call('HSET', key, 'relay', relay, 'epoch', epoch)
hold_outbox(key, lease)
return { epoch, rows or '' }
