-- Opens a lane, or makes one that Redis has lost or rolled back hold what its worker holds.
--
-- Each call mends a page of slots, from the highest down. Until the last one, the lane's state is
-- `-EXPECTED.CURSOR`: the slots from the cursor up are mended, and every exchange is lost.
--
-- ARGV: lane, owner, queue, command that pushes to the queue's front, next exchange number, floor,
--   ceiling, count and each held slot from the floor to below the ceiling with its payload, highest first
-- Reply: false if the owner is not registered, else the next call's ceiling, which is 0 at the end

local id, owner, queue, push, expected = next_arg(), next_arg(), next_arg(), next_arg(), next_number()
local floor, ceiling = next_number(), next_number()
local first_held, last_held = next_range()
local lane, NO_CEILING = keys.lane(id), 2 ^ 32 - 1

local state = redis.call('HGET', lane, 'state') or '-1'
local restoring, cursor = state:match('^%-(%d+)%.(%d+)$')
restoring, cursor = tonumber(restoring), tonumber(cursor)
if (tonumber(state) or math.huge) >= expected - 1 or restoring and restoring > expected then return 0 end
if not redis.call('ZSCORE', keys.owners, owner) then return false end

if restoring ~= expected then
  -- Redis has lost the earlier pages.
  if ceiling < NO_CEILING then return NO_CEILING end
  cursor = first_held < last_held and ARGV[first_held] + 1 or 0
  for _, field in ipairs(redis.call('HKEYS', lane)) do cursor = math.max(cursor, (tonumber(field) or -1) + 1) end
elseif cursor > ceiling then
  return cursor
end

local function note_progress()
  redis.call('HSET', lane, 'queue', queue, 'state', cursor > 0 and '-' .. expected .. '.' .. cursor or expected - 1)
end
redis.call('HSET', keys.owner(owner), 'lane:' .. id, queue)
redis.pcall('SADD', keys.lanes(queue), id)
note_progress()

-- By slot, each form of its job. The last one is written.
local forms, latest = {}, {}
for i = first_held, last_held, 2 do
  local slot = tonumber(ARGV[i])
  forms[slot] = forms[slot] or {}
  forms[slot][ARGV[i + 1]], latest[slot] = true, ARGV[i + 1]
end

-- Counts a job that enters a slot toward its partition. It is its sequence's first, unless another is.
local function occupy(route)
  raise_format()
  local backlog = backlog_of(queue)
  backlog.count_running(route, 1)
  -- What the job has read of its journal may be lost too, so it must not rest on that.
  if route.record then redis.pcall('HSET', keys.of_job('job', route.record), 'stale', 1, 'owner', owner) end
  if route.sequence then
    redis.call('HSETNX', backlog.key.part(route.partition, 'firsts'), route.sequence, route.ticket)
  end
end

local bytes, problem = 0, nil
for slot = cursor - 1, math.max(floor, cursor - PAGE_JOBS), -1 do
  if bytes >= PAGE_BYTES then break end
  local found = redis.call('HGET', lane, slot)
  local left, entered = found and route_of(found), latest[slot] and route_of(latest[slot])
  -- A job that the worker no longer holds has finished, but Redis has lost its result. It goes back
  -- to its queue, to run again.
  if found and not (forms[slot] and forms[slot][found]) then
    problem = place(push, queue, found, left)
    if problem then break end
    redis.call('HDEL', lane, slot)
  end
  if latest[slot] and latest[slot] ~= found then redis.call('HSET', lane, slot, latest[slot]) end
  if left then pcall(backlog_of(queue).count_running, left, -1) end
  if entered then pcall(occupy, entered) end
  cursor, bytes = slot, bytes + (found and #found or 0)
end
save_backlogs()
note_progress()
must(problem)
return cursor
