-- Notes what a click has done. It is a script so that it works at `maxmemory`, when jobs must be deleted.
--
-- ARGV: id, text, its TTL in ms, whether an earlier note stays (1 or 0)
-- Reply: whether it was written

local key, text, ttl, only_if_new = keys.change(next_arg()), next_arg(), next_arg(), next_arg() == '1'
if only_if_new and redis.call('EXISTS', key) == 1 then return 0 end
redis.call('SET', key, text, 'PX', ttl)
return 1
