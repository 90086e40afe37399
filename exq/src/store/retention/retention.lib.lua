-- How long dead jobs and finished batches are kept: by the largest settings among the live workers
-- and the caller.
--
-- Reads from ARGV: dead_max_jobs, dead_timeout, batch_retention.

local retention = { dead_max_jobs = next_number(), dead_timeout = next_number(), batch_retention = next_number() }
local keeps_dead_jobs = retention.dead_max_jobs > 0

local declared
local function fleet_retention()
  if declared then return retention end
  declared = {}
  -- An error is a table with no entries in order.
  for _, json in ipairs(redis.pcall('HVALS', keys.topic('retention'))) do
    local is_new, settings = false, nil
    if not declared[json] then is_new, settings = pcall(cjson.decode, json) end
    declared[json] = true
    if is_new and type(settings) == 'table' then
      for name, most in pairs(retention) do retention[name] = math.max(most, tonumber(settings[name]) or 0) end
    end
  end
  return retention
end

-- Failed members can be retried for as long as the dead set has them.
local function batch_kept_for(has_failures)
  local most = fleet_retention()
  return math.max(most.batch_retention, has_failures and most.dead_timeout or 0)
end

-- Evicts the oldest dead jobs: at most a page more than the jobs and bytes that this step has buried,
-- so that a long backlog goes a part at a time. Answers how many had expired and how many were
-- surplus, or false. `on_eviction` is given each payload.
local function trim_dead(jobs, bytes, on_eviction)
  local most = fleet_retention()
  -- A job that holds a sequence is on a shelf of its own, and is never evicted.
  local shelves = shelves_until({ keys.dead, keys.routed('dead') }, '+inf')
  local expired = count_until(shelves, now() - most.dead_timeout)
  local excess = math.max(expired, count_until(shelves, '+inf') - most.dead_max_jobs)

  local evicted, room, by_shelf, next_entry = 0, PAGE_BYTES + bytes, {}, excess > 0 and read_shelves(shelves, true, 0)
  while evicted < math.min(excess, PAGE_JOBS + jobs) and room > 0 do
    local payload, _, shelf = next_entry()
    on_eviction(payload)
    evicted, room, by_shelf[shelf] = evicted + 1, room - #payload, (by_shelf[shelf] or 0) + 1
  end
  for shelf, count in pairs(by_shelf) do redis.call('ZREMRANGEBYRANK', shelf, 0, count - 1) end
  repay(PAGE_BYTES + bytes - room)
  return evicted > 0 and { math.min(evicted, expired), math.max(evicted - expired, 0) }
end
