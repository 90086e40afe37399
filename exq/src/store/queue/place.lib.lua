-- Puts jobs in a queue. No other code does, but for the shortcut in push.lua and a sequence's next job.
--
-- `push` is the command for the end of the queue that is wanted.

local listed = {}

local function list_queue(queue) listed[queue] = listed[queue] or redis.pcall('SADD', keys.queues, queue) end

-- Places the plain jobs payloads[first..last]. Answers why not, if the queue can't be written.
local function place_all(push, queue, payloads, first, last)
  local key = keys.queue(queue)
  for from = first, last, UNPACK_STEP do
    local problem = error_of(redis.pcall(push, key, unpack(payloads, from, math.min(from + UNPACK_STEP - 1, last))))
    if problem then return problem end
  end
  list_queue(queue)
end

local function place_routed(push, queue, payload, route)
  raise_format()
  if not route.sequence or join_sequence(route, payload) then backlog_of(queue).push(push, route, payload) end
  list_queue(queue)
end

-- The same for one job, with its route if it has one. The script must end with `save_backlogs`.
local function place(push, queue, payload, route)
  if not route then return place_all(push, queue, { payload }, 1, 1) end
  local succeeded, problem = pcall(place_routed, push, queue, payload, route)
  return not succeeded and problem_of(problem) or nil
end
