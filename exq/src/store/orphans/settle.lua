-- Gives the jobs of an orphaned lane their fates. Any number of workers may do this at once: a
-- fenced lane's slots are never refilled, so whoever comes second finds them empty.
--
-- ARGV: (fates), lane, then any number of: slot, fate
-- Reply: how many jobs moved, why some did not or false, and evictions or false

local id = next_arg()
local lane = keys.lane(id)
if redis.call('SISMEMBER', keys.orphans, id) == 0 then return { 0, false, false } end

local moved, _, problem = apply_to_slots(lane, redis.call('HGET', lane, 'queue'), read_slot_fates())
local evicted = conclude_fates()

if lane_size(id) == 0 then
  redis.call('SREM', keys.orphans, id)
  redis.pcall('HDEL', keys.blame, id, id .. ':mark')
  -- A 0.1 worker settles a lane without removing its account.
  if redis.call('EXISTS', keys.orphans) == 0 then redis.call('DEL', keys.blame) end
  close_lane(id)
end
return { moved, problem, evicted }
