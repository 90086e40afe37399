-- Shares out what a queue's pause and limits allow. `mod.rs` describes the scheme.

local LONGEST_HOLD, PROMISE_SECONDS, LINE_KEPT_SECONDS = 1, 0.5, 10

-- How many jobs may run, and the rates by period.
local function no_limits() return { running = math.huge, rates = {} } end

-- Of two rates with the same period, the lower count applies.
local function add_rule(limits, rule)
  if rule.running then
    limits.running = math.min(limits.running, rule.running)
  elseif rule.starts then
    local period = rule.per + rule.margin
    limits.rates[period] = math.min(limits.rates[period] or math.huge, rule.starts)
  elseif rule.each then
    limits.each = limits.each or no_limits()
    add_rule(limits.each, rule.each)
  end
end

-- The queue's limits, with those of every partition as `each`.
local function read_rules(fields)
  local limits, seen = no_limits(), {}
  for i = 1, #fields, 2 do
    if fields[i] == 'paused' then return { running = 0, rates = {} } end
    local json = fields[i + 1]
    for _, rule in ipairs(seen[json] and {} or cjson.decode(json)) do add_rule(limits, rule) end
    seen[json] = true
  end
  return limits
end

local function count_running(queue)
  local running = 0
  for _, lane in ipairs(redis.call('SMEMBERS', keys.lanes(queue))) do running = running + lane_size(lane) end
  return running
end

local function count_starts(starts)
  -- Otherwise a clock that was set back would stop the queue until it had caught up again.
  if tonumber(redis.call('LINDEX', starts, 0) or 0) > now() + 1 then redis.call('DEL', starts) end
  return redis.call('LLEN', starts)
end

-- How many more starts a rate allows, and the seconds until it allows another one.
local function room_in_rate(starts, length, most, period)
  local recent, beyond, oldest = 0, math.min(length, most), now()
  while recent < beyond do
    local middle = math.floor((recent + beyond) / 2)
    local time = tonumber(redis.call('LINDEX', starts, middle))
    if time + period > now() then recent, oldest = middle + 1, time else beyond = middle end
  end
  return most - recent, oldest + period - now()
end

-- The same for all the rules together.
local function find_room(queue, starts, most_running, rates, finished)
  local room, hold = most_running, LONGEST_HOLD
  if room > 0 and room < math.huge then room = room - count_running(queue) + finished end
  if not next(rates) then return room, hold end

  local length = count_starts(starts)
  for period, most in pairs(rates) do
    local left, wait = room_in_rate(starts, length, most, period)
    if left <= room then room, hold = left, left < room and wait or math.min(hold, wait) end
  end
  return room, math.min(hold, LONGEST_HOLD)
end

local function note_starts(starts, rates, count)
  if count == 0 or not next(rates) then return end
  local time, times, longest, kept = now_text(), {}, 0, 0
  for i = 1, count do times[i] = time end
  for period, most in pairs(rates) do longest, kept = math.max(longest, period), math.max(kept, most) end
  call_on('LPUSH', starts, times, 1, count)
  redis.call('LTRIM', starts, 0, math.min(kept, 2 ^ 31) - 1)
  redis.call('EXPIRE', starts, math.ceil(longest))
end

-- Gives each owner in line one of `room` jobs, and answers how many are left for `taker`. A
-- positive score is the time when an owner got in line. A negative score is the time, negated,
-- until which a job is kept for that owner.
local function serve_line(queue, room, taker)
  local line = keys.line(queue)
  local waiting, own = redis.call('ZRANGE', line, 0, -1, 'WITHSCORES'), 0
  for i = 1, #waiting, 2 do
    if room == 0 then break end
    local owner, score = waiting[i], tonumber(waiting[i + 1])
    if owner == taker then
      room, own = room - 1, 1
    elseif -score > now() then
      room = room - 1
    elseif score < 0 or not redis.call('ZSCORE', keys.owners, owner) then
      redis.call('ZREM', line, owner)
    else
      room = room - 1
      redis.call('ZADD', line, -(now() + PROMISE_SECONDS), owner)
      leave_signal(keys.process(owner)[1], 'WAKE:' .. queue)
    end
  end
  return own + room
end

local function work_out(share, fields, routed)
  if error_of(fields) then error(fields) end
  local queue, want = share.queue, share.want
  local limits = read_rules(fields)
  local backlog = redis.call('LLEN', keys.queue(queue)) + routed

  local room, hold = 0, LONGEST_HOLD
  if backlog > 0 then
    room, hold = find_room(queue, keys.starts(queue), limits.running, limits.rates, share.finished)
  end
  room = math.min(room, backlog)
  local own = room > 0 and serve_line(queue, room, want > 0 and share.owner) or 0
  share.rates, share.each = limits.rates, limits.each
  if own < math.min(want, backlog) then share.allowed, share.hold = own, hold end
end

local function note_fetch(share, fetched)
  local line = keys.line(share.queue)
  note_starts(keys.starts(share.queue), share.rates, fetched)
  if fetched > 0 or share.want > 0 and not share.hold then redis.call('ZREM', line, share.owner) end
  -- A full page ended the fetch before the limits did.
  if fetched < share.allowed then share.hold = false end
  if share.hold then
    redis.call('ZADD', line, 'NX', now(), share.owner)
    redis.call('EXPIRE', line, LINE_KEPT_SECONDS)
  end
end

-- Limits that can't be read stop the fetch, and nothing else.
local function despite_failure(step, share, ...)
  local succeeded, problem = pcall(step, share, ...)
  if succeeded then return end
  share.allowed, share.hold, share.rates = 0, LONGEST_HOLD, nil
  share.problem = 'the limits of ' .. share.queue .. ': ' .. problem_of(problem)
end

-- Works out an exchange's share, whose `allowed` is how many jobs it may fetch. `finished` slots of
-- its lane are not yet emptied, and up to `routed` jobs can be had beside those of the plain list.
local function ration(queue, owner, want, finished, routed)
  local share = { queue = queue, owner = owner, want = want, finished = finished, allowed = want, hold = false }
  local fields = redis.pcall('HGETALL', keys.rules(queue))
  if next(fields) then despite_failure(work_out, share, fields, routed) end
  return share
end

-- Notes how much of a share was fetched. Answers the seconds to wait, if jobs were kept back.
local function account(share, fetched)
  if share.rates then despite_failure(note_fetch, share, fetched) end
  return share.hold
end
