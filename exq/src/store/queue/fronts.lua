-- Reads the size of each queue and samples its plain jobs, until the samples fill half a page.
--
-- ARGV: any number of: queue, the side of its front ('left' or 'right')
-- Reply: for the queues that fit, {size, partitions with routed jobs, the abridged jobs at positions 0, 1, 4, 16, ...}

local rows, bytes = {}, 0
while has_args() and bytes < PAGE_BYTES / 2 do
  local queue, front = next_arg(), next_arg()
  local key = keys.queue(queue)
  local size, routed, partitions = measure(queue)

  local samples, position, limit = {}, 0, bytes + PAGE_BYTES / 2
  while position < size and bytes < limit do
    local job = redis.call('LINDEX', key, front == 'left' and position or -position - 1)
    samples[#samples + 1], bytes, position = abridge(job), bytes + #job, math.max(1, position * 4)
  end
  rows[#rows + 1] = { size + routed, partitions, samples }
end
return rows
