-- A queue's partitions: their counts, and their places in the rotation. `mod.rs` describes the scheme.
--
-- Calls for each partition are the cost, so changes gather here, and a script that makes any must end
-- with `save_backlogs`. The functions are made on first use, since a plain queue needs none.

local function open_backlog(queue)
  local key = keys.backlog(queue)
  local self, loaded, changed = { key = key }, {}, {}

  -- The scores of ready partitions count up from here, and so stay below every time.
  local FIRST_READY = -2 ^ 52
  local last_ready

  -- The score for the back of the ready partitions.
  function self.next_ready()
    last_ready = last_ready
      or tonumber(redis.call('ZREVRANGEBYSCORE', key.rotation, '(0', '-inf', 'WITHSCORES', 'LIMIT', 0, 1)[2])
      or FIRST_READY
    last_ready = last_ready + 1
    return last_ready
  end

  local function size_of(it) return it.high + it.normal + it.low + it.behind end

  -- The jobs that a turn could take, if no limit applied.
  function self.takeable(it) return it.high + it.normal + it.low + it.plain end

  local function parse(name, record)
    record = record or '0 0 0 0 0 0'
    local high, normal, low, behind, running, side = record:match('(%d+) (%d+) (%d+) (%d+) (%d+) (%d)')
    local it = {
      name = name, high = high + 0, normal = normal + 0, low = low + 0, behind = behind + 0, running = running + 0,
      is_plains_turn = side == '1',
      plain = name == '' and tonumber(redis.pcall('LLEN', keys.queue(queue))) or 0,
    }
    it.saved_size, it.saved_running = size_of(it), it.running
    return it
  end

  -- The records of up to a page of partitions.
  function self.load(names)
    local found = {}
    for i, record in ipairs(#names > 0 and redis.call('HMGET', key.partitions, unpack(names)) or {}) do
      found[i] = loaded[names[i]] or parse(names[i], record)
      loaded[names[i]] = found[i]
    end
    return found
  end

  -- A partition's record, which is saved with whatever the caller does to it.
  function self.change(name)
    local it = loaded[name] or self.load({ name })[1]
    if not it.is_changed then it.is_changed, changed[#changed + 1] = true, it end
    return it
  end

  -- Makes a partition ready, unless it is. Its next turn finds out whether it may start a job.
  function self.wake(it) it.woken = it.woken or self.next_ready() end

  function self.push(push, route, payload)
    local it = self.change(route.partition)
    -- Other languages fill the plain list, so the unnamed partition may have jobs and no place.
    if self.takeable(it) == 0 or it.name == '' then self.wake(it) end
    it[route.priority] = redis.call(push, key.part(it.name, route.priority), payload)
  end

  -- Notes that a job has entered a slot (1) or left one (-1). The unnamed partition's running jobs are
  -- not counted, but worked out.
  function self.count_running(route, change)
    if route.partition == '' then return end
    local it = self.change(route.partition)
    it.running = math.max(0, it.running + change)
    if change < 0 and self.takeable(it) > 0 then self.wake(it) end
  end

  local function add_to_total(field, change)
    if change ~= 0 and redis.call('HINCRBY', key.partitions, field, change) <= 0 then
      redis.call('HDEL', key.partitions, field)
    end
  end

  local function add(values, first, second) values[#values + 1], values[#values + 2] = first, second end

  local function write(command, to, values, option)
    for from = 1, #values, UNPACK_STEP do
      local last = math.min(from + UNPACK_STEP - 1, #values)
      if option then
        redis.call(command, to, option, unpack(values, from, last))
      else
        redis.call(command, to, unpack(values, from, last))
      end
    end
  end

  function self.save()
    local records, forgotten, sizes, begun, emptied, scores, woken, idle = {}, {}, {}, {}, {}, {}, {}, {}
    local waiting, running, may_lose_nudge = 0, 0, false
    for _, it in ipairs(changed) do
      local name, size = it.name, size_of(it)
      if size + it.running > 0 then
        local side = it.is_plains_turn and 1 or 0
        add(records, name, ('%d %d %d %d %d %d'):format(it.high, it.normal, it.low, it.behind, it.running, side))
      elseif it.saved_size + it.saved_running > 0 then
        add(forgotten, name)
      end
      if size ~= it.saved_size then
        if size == 0 then add(emptied, name) else add(sizes, size, name) end
        if it.saved_size == 0 then add(begun, new_stamp(), name) end
      end
      if self.takeable(it) == 0 then
        add(idle, name)
        may_lose_nudge = may_lose_nudge or name == ''
      elseif it.score then
        add(scores, it.score, name)
      elseif it.woken then
        add(woken, it.woken, name)
      end
      waiting, running = waiting + size - it.saved_size, running + it.running - it.saved_running
    end
    loaded, changed = {}, {}

    write('HSET', key.partitions, records)
    write('ZREM', key.rotation, idle)
    if may_lose_nudge and redis.call('EXISTS', key.ended) == 1 then nudge(queue) end
    write('ZADD', key.rotation, scores)
    write('ZADD', key.rotation, woken, 'LT')
    write('HDEL', key.partitions, forgotten)
    add_to_total(':waiting', waiting)
    add_to_total(':running', running)
    if #idle > 0 and redis.call('EXISTS', key.rotation) == 0 then redis.call('HDEL', key.partitions, ':review') end
    write('ZADD', key.sizes, sizes)
    write('ZADD', key.ages, begun)
    write('ZREM', key.sizes, emptied)
    write('ZREM', key.ages, emptied)
  end

  return self
end

local backlogs = {}

local function backlog_of(queue)
  backlogs[queue] = backlogs[queue] or open_backlog(queue)
  return backlogs[queue]
end

-- Jobs have moved by now, so a key of the wrong type must not stop the script.
local function save_backlogs()
  for _, backlog in pairs(backlogs) do pcall(backlog.save) end
end
