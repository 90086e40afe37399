-- Forgets a batch. Its members then run as ordinary jobs.
--
-- ARGV: (retention), id
-- Reply: whether it was there

local id = next_arg()
local found = redis.call('UNLINK', keys.batch(id))
redis.call('ZREM', keys.batches, id)
redis.call('SREM', keys.cancelled, id)
expire_index()
return math.min(found, 1)
