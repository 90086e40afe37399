-- Takes a queue's jobs from its partitions in turn.

-- Makes ready the partitions that have rested long enough, or whose limits may have changed, and
-- passes on the sequences that an earlier step left. Answers how many routed jobs wait, or 0 if no
-- partition is ready.
local function wake_partitions(queue)
  local backlog = backlog_of(queue)
  local key = backlog.key
  for _ = 1, PAGE_JOBS do
    local partition, sequence = (redis.call('RPOP', key.ended) or ''):match('(.*):(.*)')
    if not partition or not pass_on(queue, partition, sequence) then break end
  end

  local due = redis.call('ZRANGEBYSCORE', key.rotation, 0, now(), 'LIMIT', 0, PAGE_JOBS)
  local cursor = redis.call('HGET', key.partitions, ':review')
  if cursor then
    local page = redis.call('ZSCAN', key.rotation, cursor, 'COUNT', PAGE_JOBS / 2)
    for i = 1, #page[2], 2 do due[#due + 1] = page[2][i] end
    cursor = page[1] ~= '0' and page[1]
    redis.call('HDEL', key.partitions, ':review')
    if cursor then redis.call('HSET', key.partitions, ':review', cursor) end
  end
  -- Nobody says when the plain list fills, or when one of its jobs ends.
  if redis.call('ZSCORE', key.rotation, '') or redis.call('EXISTS', keys.queue(queue)) == 1 then due[#due + 1] = '' end
  for _, it in ipairs(backlog.load(due)) do backlog.wake(backlog.change(it.name)) end
  backlog.save()

  backlog.has_chores = cursor or redis.call('EXISTS', key.ended) == 1
  local is_any_ready = redis.call('ZCOUNT', key.rotation, '-inf', '(0') > 0
  return is_any_ready and tonumber(redis.call('HGET', key.partitions, ':waiting')) or 0
end

-- Adds to `taken.jobs` what `share` allows, and at most a page. If that was all that may start, it
-- sets `taken.drained`, and `taken.rest` if other jobs are kept back. `pop` is for the plain list.
local function take_turns(pop, queue, share, taken)
  -- A fetch of n jobs visits about this many partitions, so a turn is 16 jobs at most.
  local TURNS = 16

  local backlog, jobs, bytes = backlog_of(queue), taken.jobs, 0
  local key, want = backlog.key, share.allowed
  local turn = math.min(math.ceil(want / TURNS), TURNS)

  -- The unnamed partition has two lists of normal jobs, which alternate.
  local function next_list(it)
    if it.high > 0 then return 'high' end
    if it.normal > 0 and it.plain > 0 then
      it.is_plains_turn = not it.is_plains_turn
      return it.is_plains_turn and 'normal' or 'plain'
    end
    return it.normal > 0 and 'normal' or it.plain > 0 and 'plain' or it.low > 0 and 'low'
  end

  local function pop_jobs(it, count)
    local first, lists = #jobs, { plain = keys.queue(queue) }
    while #jobs - first < count and bytes < PAGE_BYTES do
      local list = next_list(it)
      if not list then break end
      lists[list] = lists[list] or key.part(it.name, list)
      local job = redis.call(list == 'plain' and pop or 'RPOP', lists[list])
      it[list] = job and it[list] - 1 or 0
      if job then
        jobs[#jobs + 1], bytes = job, bytes + #job
        if it.name ~= '' then it.running = it.running + 1 end
      end
    end
    return #jobs - first
  end

  -- The jobs in the queue's slots, and those taken so far, that no named partition counts.
  local unnamed_taken, unnamed_before = 0, nil
  local function unnamed_running()
    unnamed_before = unnamed_before
      or count_running(queue) - share.finished - (redis.call('HGET', key.partitions, ':running') or 0)
    return unnamed_before + unnamed_taken
  end

  -- Answers whether the partition is still ready.
  local function serve(it)
    local is_named, starts = it.name ~= '', next(it.limits.rates) and key.part(it.name, 'starts')
    local running = (is_named or it.limits.running == math.huge) and it.running or unnamed_running()
    local room, rests_until = allowance(it.limits, it.paused_until, running, starts)
    backlog.change(it.name)
    if room == 0 then
      it.score = not is_named and rests_until == math.huge and now() + LONGEST_HOLD or rests_until
      return false
    end
    local count = pop_jobs(it, math.min(room, turn, want - #jobs))
    if not is_named then unnamed_taken = unnamed_taken + count end
    if starts and count > 0 then
      note_starts(starts, it.limits.rates, count)
      taken.is_rated = true
    end
    it.score = backlog.takeable(it) > 0 and backlog.next_ready()
    return it.score
  end

  -- The rotation is written only at the end, so it can be read by position.
  local read, is_all_read = 0, false
  local function read_ready()
    local count = math.min(math.max(TURNS, read), want - #jobs + read / 2)
    local names = redis.call('ZRANGEBYSCORE', key.rotation, '-inf', '(0', 'LIMIT', read, math.ceil(count))
    read, is_all_read = read + #names, #names < count
    if #names == 0 then return {} end
    local pauses = redis.call('ZMSCORE', key.pauses, unpack(names))
    local overrides = redis.call('HMGET', key.overrides, unpack(names))
    local ready = backlog.load(names)
    for i, it in ipairs(ready) do
      it.paused_until, it.limits = tonumber(pauses[i]) or 0, limits_of(share.each or no_limits(), overrides[i])
    end
    return ready
  end

  local function has_room() return #jobs < want and bytes < PAGE_BYTES end
  local served = {}
  while has_room() and (is_all_read or read < PAGE_JOBS) do
    local round
    if is_all_read then round, served = served, {} else round = read_ready() end
    taken.drained = is_all_read and #round + #served == 0
    if taken.drained then break end
    for _, it in ipairs(round) do
      if has_room() and serve(it) then served[#served + 1] = it end
    end
  end
  backlog.save()
  if backlog.has_chores then nudge(queue) end

  local first = taken.drained and redis.call('ZRANGE', key.rotation, 0, 0, 'WITHSCORES')[2]
  taken.rest = first and { first, redis.call('EXISTS', keys.queue(queue)) }
end
