-- How many jobs a queue's plain list has, how many routed jobs wait, and in how many partitions. A key
-- of the wrong type reads as empty, so that it hides no other queue.
local function measure(queue)
  local key = keys.backlog(queue)
  local routed = count_of('HGET', key.partitions, ':waiting')
  return count_of('LLEN', keys.queue(queue)), routed, routed > 0 and count_of('ZCARD', key.sizes) or 0
end
