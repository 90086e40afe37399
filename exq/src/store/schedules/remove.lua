-- Forgets a stored schedule.
--
-- ARGV: name
-- Reply: whether it was there

local name, definitions, fired, names = next_arg(), keys.stored_schedules()
redis.call('ZREM', keys.next_ticks, name)
redis.call('ZREM', names, name)
redis.call('HDEL', fired, name)
return redis.call('HDEL', definitions, name)
