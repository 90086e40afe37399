-- Checks and stores new jobs. Scripts don't roll back, so whatever could fail is checked before the
-- first write: call `expect` for your own keys, then `read_jobs`, and stop at its refusal.

local checked, obstacle = {}, nil

local function expect(key, kind, command)
  if checked[key] then return end
  checked[key] = true
  local found = redis.call('TYPE', key).ok
  if found ~= kind and found ~= 'none' then
    obstacle = 'WRONGTYPE the key ' .. key .. ' holds a ' .. found .. ', not a ' .. kind
  elseif not redis.acl_check_cmd(command, key, 0, 0) then
    obstacle = 'NOPERM this user may not run ' .. command .. ' on the key ' .. key
  end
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

-- Reads the rest of ARGV, which is any number of
--   'run', push command, queue, count, payloads...                    plain jobs for now, without locks
--   'job', push command, queue, payload, delay, time, token, period, jid
-- Answers the items, and an error to reply with if anything that was expected can't be written.
local function read_jobs()
  local items = {}
  while has_args() do
    local item = { kind = next_arg(), push = next_arg(), queue = next_arg() }
    if item.kind == 'run' then
      item.first, item.last = next_range()
    else
      item.route = expect_route(next_arg())
      item.first, item.last = args_read, args_read
      local delay, time = next_number(), next_number()
      item.token, item.period, item.jid = next_arg(), next_number(), next_arg()
      item.wait = math.max(delay, time - now())
      if item.wait > 0 then item.due = math.max(after(delay), time) end
      if item.token ~= '' then expect(keys.lock(item.token), 'string', 'SET') end
    end
    if item.due then
      expect(shelf_of('schedule', item.route), 'zset', 'ZADD')
    else
      expect_queue(item.push, item.queue, item.route)
    end
    items[#items + 1] = item
  end
  return items, obstacle and redis.error_reply(obstacle)
end

-- Answers, for each conflict, the job's index from 0 and the holder's jid.
local function store_jobs(items)
  local conflicts, index = {}, 0
  for _, item in ipairs(items) do
    local is_unique = item.token and item.token ~= ''
    item.holder = is_unique and take_lock(item.token, item.jid, item.wait + item.period) or nil
    if item.holder then
      conflicts[#conflicts + 1] = { index, item.holder }
    elseif item.due then
      if item.route then raise_format() end
      redis.call('ZADD', shelf_of('schedule', item.route), item.due, ARGV[item.first])
    elseif item.route then
      must(place(item.push, item.queue, ARGV[item.first], item.route))
    else
      must(place_all(item.push, item.queue, ARGV, item.first, item.last))
    end
    index = index + item.last - item.first + 1
  end
  save_backlogs()
  return conflicts
end
