-- Takes a queue off the list of queues, unless a job has arrived meanwhile, or an operator has paused
-- it or has a say in one of its partitions.
--
-- ARGV: queue

local queue = next_arg()
local key = keys.backlog(queue)
if redis.call('EXISTS', keys.queue(queue), key.sizes) > 0 then return end
-- No job waits, so whatever is left here is about none.
redis.call('DEL', key.rotation)
redis.pcall('HDEL', key.partitions, ':review')
if redis.call('EXISTS', key.ended) == 1 then nudge(queue) end

local is_steered = redis.call('EXISTS', key.overrides) == 1 or redis.pcall('ZCOUNT', key.pauses, '+inf', '+inf') ~= 0
if not is_steered and redis.pcall('HEXISTS', keys.rules(queue), 'paused') ~= 1 then
  redis.call('SREM', keys.queues, queue)
end
