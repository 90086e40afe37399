-- Adds up to `count` jobs of a queue's plain list to `taken.jobs`, and at most a page.
--
-- Redis can't tell a job's size without reading it, so jobs are popped one at a time.

local function take_plain(pop, queue, count, taken)
  local key, call, jobs, bytes = keys.queue(queue), redis.pcall, taken.jobs, 0
  for i = 1, count do
    if bytes >= PAGE_BYTES then break end
    local job = call(pop, key)
    if not job or job.err then
      taken.drained, taken.problem = true, job and job.err
      break
    end
    jobs[i], bytes = job, bytes + #job
  end
end
