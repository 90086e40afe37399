-- A lane's hash has two fields beside its slots: `queue`, and `state`, which is the number of its
-- last exchange or, once it is fenced, `crashed`, `stopped` or `left`. It is negative during a restore.

local function lane_size(lane)
  return math.max(0, redis.call('HLEN', keys.lane(lane)) - 2)
end

-- How long a dead owner's emptied lane is kept, so that an owner that was only frozen learns that it
-- was fenced. An owner that wakes later concludes that Redis has lost the lane, and its jobs run once
-- more.
local TOMBSTONE_SECONDS = 86400

-- Ends a fenced lane that holds no job.
local function close_lane(lane)
  local queue, state = unpack(redis.call('HMGET', keys.lane(lane), 'queue', 'state'))
  redis.pcall('SREM', keys.lanes(queue or ''), lane)
  redis.call('DEL', keys.cancels(lane))
  redis.call('EXPIRE', keys.lane(lane), state == 'left' and 0 or TOMBSTONE_SECONDS)
end
