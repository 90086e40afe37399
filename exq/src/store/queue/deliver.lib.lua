-- Stores a job that another's move has set free. It can't fail, since that move has been written.

-- A job whose queue can't be written waits in a set, from which the scheduler keeps trying. Answers the set,
-- if the job is in one.
local function deliver(push, queue, payload, due)
  local route = route_of(payload)
  if due <= now() and not place(push, queue, payload, route) then return nil end
  if not error_of(redis.pcall('ZADD', shelf_of('schedule', route), due, payload)) then return 'schedule' end
  redis.pcall('ZADD', shelf_of('retry', route), due, payload)
  return 'retry'
end
