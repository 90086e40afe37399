-- Adds or replaces a stored schedule. A repeat changes nothing.
--
-- ARGV: name, definition, the next tick

must(obstacle_to_routes())

local name, definition, next_tick = next_arg(), next_arg(), next_arg()
local definitions, _, names = keys.stored_schedules()
local before = redis.call('HGET', definitions, name)

raise_format()
redis.call('HSET', definitions, name, definition)
redis.call('ZADD', names, 0, name)
-- A tick that is due must survive a repeat of the same timetable.
local is_same = before and before:match('[^\n]*') == definition:match('[^\n]*')
redis.call('ZADD', keys.next_ticks, is_same and 'NX' or 'CH', next_tick, name)
