-- Gives the rates of a queue and of a partition back the start that was counted at `time`, for a job
-- that didn't run.
local function refund_start(queue, partition, time)
  redis.pcall('LREM', keys.starts(queue), 1, time)
  redis.pcall('LREM', keys.backlog(queue).part(partition, 'starts'), 1, time)
end
