-- Checks and stores new jobs. Scripts don't roll back, so whatever could fail is checked before the
-- first write: call `expect` for your own keys, then `read_jobs`, and stop at its refusal.

-- By key, why it can't be written, or false.
local checked, obstacle = {}, nil

local function expect(key, kind, command)
  if checked[key] == nil then
    local found = redis.call('TYPE', key).ok
    local is_other = found ~= kind and found ~= 'none'
    checked[key] = is_other and 'WRONGTYPE the key ' .. key .. ' holds a ' .. found .. ', not a ' .. kind
      or not redis.acl_check_cmd(command, key, 0, 0)
      and 'NOPERM this user may not run ' .. command .. ' on the key ' .. key
  end
  obstacle = checked[key] or obstacle
end

-- Expects the keys that a job for now is written to.
local function expect_queue(push, queue, route)
  if not route then return expect(keys.queue(queue), 'list', push) end
  local key = backlog_of(queue).key
  expect(key.partitions, 'hash', 'HSET')
  expect(key.rotation, 'zset', 'ZADD')
  expect(key.part(route.partition, route.priority), 'list', push)
  if not route.sequence then return end
  expect(key.part(route.partition, 'firsts'), 'hash', 'HSET')
  expect(key.sequence(route.partition, route.sequence), 'list', 'LPUSH')
end

-- The route of a new job, if it has one.
local function expect_route(payload)
  local route = route_of(payload)
  obstacle = obstacle or route and obstacle_to_routes()
  return route
end

-- Reads so many items, or else the rest of ARGV. An item is
--   'run', push command, queue, count, payloads...                    plain jobs for now, without locks
--   'job', push command, queue, payload, delay, time, token, period, what to do if that lock is held, jid,
--     seconds to keep its result
-- What to do is 'refuse', 'defer', or 'replace' and the seconds within which the job is due (0 for no limit).
local function read_items(count)
  local items = {}
  while has_args() and #items ~= count do
    local item = { kind = next_arg(), push = next_arg(), queue = next_arg() }
    if item.kind == 'run' then
      item.first, item.last = next_range()
    else
      item.route = route_of(next_arg())
      item.first, item.last = args_read, args_read
      local delay, time = next_number(), next_number()
      item.token, item.period, item.if_held = next_arg(), next_number(), next_arg()
      item.within = item.if_held == 'replace' and next_number()
      item.jid, item.keep = next_arg(), next_number()
      item.wait = math.max(delay, time - now())
      if item.wait > 0 then item.due = math.max(after(delay), time) end
    end
    items[#items + 1] = item
  end
  return items
end

-- Answers why not, if the items or anything that was expected since the last check can't be written.
local function check_items(items)
  for _, item in ipairs(items) do
    obstacle = obstacle or item.route and obstacle_to_routes()
    if item.token and item.token ~= '' then expect(keys.lock(item.token), 'string', 'SET') end
    -- A holder may put a job off, and a deadline may bring one forward.
    if item.due or item.if_held and item.if_held ~= 'refuse' then
      expect(shelf_of('schedule', item.route), 'zset', 'ZADD')
    end
    if not item.due or item.within then expect_queue(item.push, item.queue, item.route) end
  end
  local found = obstacle
  obstacle = nil
  return found
end

-- Answers the items of the rest of ARGV, and an error to reply with if they can't be written.
local function read_jobs()
  local items = read_items()
  local problem = check_items(items)
  return items, problem and redis.error_reply(problem)
end

-- The jid of the job that keeps an item from being stored. Otherwise the item has its lock, or waits for it.
local function find_holder(item, record)
  if item.within then return take_or_replace(item) end
  if record and record ~= item.jid and is_jid_taken(item.jid) then return item.jid end
  if item.if_held == 'defer' then return take_or_defer(item) end
  return item.token and item.token ~= '' and take_lock(item.token, item.jid, item.wait + item.period) or nil
end

-- Answers, for each conflict, the job's index from 0 and the holder's jid. `family` is for `create_record`.
local function store_items(items, family)
  local conflicts, index = {}, 0
  for _, item in ipairs(items) do
    local record = item.route and item.route.record
    item.holder = find_holder(item, record)
    if item.holder then
      conflicts[#conflicts + 1] = { index, item.holder }
    elseif item.due then
      if item.route then raise_format() end
      if not item.is_stored then redis.call('ZADD', shelf_of('schedule', item.route), item.due, ARGV[item.first]) end
    elseif item.route then
      must(place(item.push, item.queue, ARGV[item.first], item.route))
    else
      must(place_all(item.push, item.queue, ARGV, item.first, item.last))
    end
    if record and not item.holder then create_record(item, family) end
    index = index + item.last - item.first + 1
  end
  return conflicts
end

local function store_jobs(items)
  local conflicts = store_items(items)
  save_backlogs()
  return conflicts
end
