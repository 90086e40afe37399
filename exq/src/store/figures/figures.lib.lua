-- Adds a process's runs to the figures of the minute and the hour.
--
-- Reads the rest of ARGV: the harvest's number, count and Sidekiq's periods each with its TTL, then for each
--   class: its name, its runs as JSON, its name in Ruby, and the milliseconds of the runs that didn't fail

local function add_figures(owner)
  local GRAINS, BUCKETS = { { 'minute', 60, 6 * 3600 }, { 'hour', 3600, 7 * 86400 } }, 320

  -- A histogram is the number of its first bucket, and then the counts.
  local function add_histograms(a, b)
    if #a == 1 or #b == 1 then return #a == 1 and b or a end
    local first = math.min(a[1], b[1])
    local sum, length = { first }, math.max(a[1] + #a, b[1] + #b) - first
    assert(length <= BUCKETS + 1)
    for i = 2, length do sum[i] = 0 end
    for _, part in ipairs({ a, b }) do
      local offset = part[1] - first
      for i = 2, #part do sum[i + offset] = sum[i + offset] + part[i] end
    end
    return sum
  end

  local function add_runs(stored, runs)
    local sum = cjson.decode(stored)
    sum.count, sum.failed, sum.seconds = sum.count + runs.count, sum.failed + runs.failed, sum.seconds + runs.seconds
    sum.times, sum.waits = add_histograms(sum.times, runs.times), add_histograms(sum.waits, runs.waits)
    return cjson.encode(sum)
  end

  local number = next_number()
  if number <= (tonumber(redis.call('HGET', keys.owner(owner), 'harvest')) or 0) then return end
  redis.call('HSET', keys.owner(owner), 'harvest', number)

  local first_period, last_period = next_range()
  local classes, rows = {}, {}
  while has_args() do
    local class, json = next_arg(), next_arg()
    classes[#classes + 1] = class
    rows[#classes] = { json = json, runs = cjson.decode(json), ruby = next_arg(), millis = next_arg() }
  end

  for _, grain in ipairs(GRAINS) do
    local name, length, kept_for = unpack(grain)
    local key, fields = keys.figures(name, math.floor(now() / length) * length), {}
    for i, stored in ipairs(redis.call('HMGET', key, unpack(classes))) do
      -- What can't be read is replaced.
      local is_added, sum = stored, nil
      if stored then is_added, sum = pcall(add_runs, stored, rows[i].runs) end
      fields[2 * i - 1], fields[2 * i] = classes[i], is_added and sum or rows[i].json
    end
    redis.call('HSET', key, unpack(fields))
    redis.call('EXPIRE', key, kept_for)
  end

  for i = first_period, last_period, 2 do
    local key = keys.sidekiq_metrics(ARGV[i])
    for _, row in ipairs(rows) do
      redis.call('HINCRBY', key, row.ruby .. '|p', row.runs.count)
      redis.call('HINCRBY', key, row.ruby .. '|ms', row.millis)
      if row.runs.failed > 0 then redis.call('HINCRBY', key, row.ruby .. '|f', row.runs.failed) end
    end
    redis.call('EXPIRE', key, ARGV[i + 1])
  end
end
