-- Carries out fates: what becomes of a job that leaves a slot, a queue or a set.
--
-- Scripts don't roll back. So a destination is written before the job is removed from its source,
-- and a caller removes it only if `apply` reports no error.

local buried, buried_bytes, freed_bytes = 0, 0, 0

-- By tag. Each is given the effect's arguments, and then the fate's action. None may fail.
local EFFECTS = {
  unlock = release_lock,
  pass = pass_lock,
  batch = note_member,
  refund = refund_start,
  conclude = conclude,
  restart = function(id) pcall(restart, id) end,
  enqueue = function(push, queue, payload) deliver(push, queue, payload, now()) end,
}

-- A count, and for each effect its tag, a count and that many arguments.
local function read_effects()
  local effects = {}
  for i = 1, next_number() do
    local run = EFFECTS[next_arg()]
    effects[i] = { run = run, unpack(ARGV, next_range()) }
  end
  return effects
end

-- `canceller` is what the job's record says. A job that its lock has dismissed has ended already, and one that
-- its parent has cancelled is deleted, which is no death.
local function apply_effects(effects, action, canceller)
  for _, effect in ipairs(effects) do
    effect[#effect + 1] = action
    local is_void = canceller == 'lock' and effect.run ~= refund_start
      or canceller == 'parent' and effect.run == EFFECTS.enqueue
    if not is_void then effect.run(unpack(effect)) end
  end
end

-- The action is done, drop, hand, dead, schedule or retry (`target` is the delay), resting (`target` is what
-- `steer` reads), or the command that pushes to a queue (`target` is its name).
local function read_fate(slot)
  return { slot = slot, action = next_arg(), target = next_arg(), rewritten = next_arg(), effects = read_effects() }
end

-- The rest of ARGV, which is any number of: slot, fate.
local function read_slot_fates()
  local fates = {}
  while has_args() do
    fates[#fates + 1] = read_fate(next_arg())
  end
  return fates
end

-- The key of the sorted set that an action adds to, if there is one.
local function set_of(action, route)
  local is_kept = action == 'dead' and (keeps_dead_jobs or route and route.holds)
  return (action == 'retry' or action == 'schedule' or action == 'resting' or is_kept) and shelf_of(action, route)
end

-- Answers why not, or else nothing and the score if the job is now in a set.
local function write(action, target, payload, route)
  local set = set_of(action, route)
  if set then
    if route then raise_format() end
    if action == 'dead' then buried, buried_bytes = buried + 1, buried_bytes + #payload end
    local score = action == 'dead' and now() or action == 'resting' and target or after(target)
    return error_of(redis.pcall('ZADD', set, score, payload)), score
  elseif action == 'LPUSH' or action == 'RPUSH' then
    return place(action, target, payload, route)
  end
  freed_bytes = freed_bytes + #payload
end

-- Gives the job its fate, or answers why not. `source` is the set that it is in, if any.
local function apply(fate, payload, source)
  local action, target, arriving = fate.action, fate.target, fate.rewritten ~= '' and fate.rewritten or payload
  local route = route_of(arriving)
  -- A peer's job that would get a route snoozes without one, until the last 0.1 worker has gone.
  if route and not route_of(payload) and obstacle_to_routes() then
    action, target, arriving, route = 'schedule', 5, arriving:gsub('^{"exq_route":"[^"]*",', '{'), nil
  end
  local record = route and route.record and read_record(route.record)
  if record then action, target, arriving = steer(record, action, target, arriving) end
  if action == 'retry' and record and successor_of(record) then
    action = 'drop'
    conclude(record.id, 'superseded', 'null')
  end
  local problem, score = write(action, target, arriving, route)
  if problem then return action .. ' ' .. (target or '') .. ': ' .. problem end
  local has_ended = action == 'done' or action == 'drop' or action == 'dead'
  if has_ended and route and route.sequence then pcall(leave_sequence, route, action == 'dead') end
  apply_effects(fate.effects, action, record and record.cancel)
  if has_ended and record and record.successor then pcall(start_successor, record) end
  if record then pcall(note_move, record, route, action, target, score, source) end
end

-- Frees the room that a job took in its partition while it was in a slot.
local function vacate(queue, route)
  if route then pcall(backlog_of(queue).count_running, route, -1) end
end

-- Does for a routed job that has succeeded what `apply_to_slots` would.
local function end_routed_run(queue, route)
  if route and route.sequence then pcall(leave_sequence, route, false) end
  local record = route and route.record and read_record(route.record)
  if record and record.successor then pcall(start_successor, record) end
  if record then pcall(note_move, record, route, 'done') end
  vacate(queue, route)
end

-- Does what `apply_to_slots` would for the plain jobs that only go to `retry`, as all do in an outage. They
-- share their writes. Answers the other fates, and how many jobs moved.
local function retry_plain(lane, fates)
  local others, slots, entries, count = {}, {}, {}, 0
  for _, fate in ipairs(fates) do
    -- A rewrite keeps a job's route, so the slot's payload need not be read.
    local is_plain = fate.action == 'retry' and #fate.effects == 0 and fate.rewritten ~= ''
      and not route_of(fate.rewritten)
    if is_plain and 2 * count < UNPACK_STEP and redis.call('HEXISTS', lane, fate.slot) == 1 then
      count = count + 1
      slots[count], entries[2 * count - 1], entries[2 * count] = fate.slot, after(fate.target), fate.rewritten
    else
      others[#others + 1] = fate
    end
  end
  if count == 0 or error_of(redis.pcall('ZADD', keys.retry, unpack(entries))) then return fates, 0 end
  return others, redis.call('HDEL', lane, unpack(slots))
end

-- Gives the jobs in a lane's slots their fates, and empties those slots. Answers how many jobs
-- moved, the slots of those that could not, and why.
local function apply_to_slots(lane, queue, fates)
  local others, moved = retry_plain(lane, fates)
  local stuck, problem = {}, false
  for _, fate in ipairs(others) do
    local payload = redis.call('HGET', lane, fate.slot)
    local refusal = payload and apply(fate, payload)
    if refusal then
      stuck[#stuck + 1], problem = fate.slot, refusal
    elseif payload then
      moved = moved + redis.call('HDEL', lane, fate.slot)
      vacate(queue, route_of(payload))
    end
  end
  return moved, stuck, problem
end

-- Ends a run of fates: fires callbacks, trims the dead set, cancels children, saves partitions, and repays an
-- overdraft. Answers what it evicted, which the script must pass on for the log.
local function conclude_fates()
  conclude_changed_batches()
  save_backlogs()
  repay(freed_bytes)
  local evicted = buried > 0 and trim_dead(buried, buried_bytes, function(payload)
    local route = route_of(payload)
    if route and route.record then pcall(close_record, read_record(route.record)) end
  end)
  if withdrawals.are_new then
    pcall(continue_withdrawals)
    save_backlogs()
  end
  return evicted
end
