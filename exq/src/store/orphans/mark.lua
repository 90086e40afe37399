-- Notes that a run was told to stop, unless its slot is empty or recovery has begun.
--
-- ARGV: lane, slot, the run's mark
-- Reply: whether it was noted

-- A 0.1 worker closes a lane without removing its marks.
local KEPT_SECONDS = 30 * 86400

local lane, slot, run = next_arg(), next_arg(), next_arg()
if redis.call('HEXISTS', keys.lane(lane), slot) == 0 or redis.call('SISMEMBER', keys.orphans, lane) == 1 then
  return 0
end
redis.call('HSET', keys.cancels(lane), slot, run)
redis.call('EXPIRE', keys.cancels(lane), KEPT_SECONDS)
return 1
