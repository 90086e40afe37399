-- The sets `schedule`, `retry` and `dead` each lie on several *shelves*, which are sorted sets: the
-- peers' own for plain jobs, one for routed jobs, and in `dead` one for those that hold a sequence.
-- `resting` has one shelf.

local function shelf_of(set, route)
  if not route or set == 'resting' then return keys[set] end
  return keys.routed(set == 'dead' and route.holds and 'held' or set)
end

local function shelves_of(set)
  if set == 'resting' then return { keys.resting } end
  return { keys[set], keys.routed(set), set == 'dead' and keys.routed('held') or nil }
end

-- How many entries have a score up to `most`. A shelf of the wrong type must not hide the others.
local function count_until(shelves, most)
  local count = 0
  for _, shelf in ipairs(shelves) do count = count + (tonumber(redis.pcall('ZCOUNT', shelf, '-inf', most)) or 0) end
  return count
end

-- Reads shelves as one set, in order of score, then of shelf and then of bytes. Gives a function that
-- answers each entry in turn, as its payload, score and shelf, after the first `skip` from one end.
local function read_shelves(shelves, from_left, skip)
  -- How many entries of each shelf are among the first `count` of all. Redis gives a score only with
  -- its payload, which may be large, so the score at which they end is found by counting.
  local function split(count)
    if #shelves == 1 then return { count } end
    local low, high = -2 ^ 40, 2 ^ 40
    for _ = 1, count > 0 and 64 or 0 do
      local middle = (low + high) / 2
      if count_until(shelves, middle) <= count then low = middle else high = middle end
    end
    local below = low > -2 ^ 40 and low or '(-inf'
    local counts, left = {}, count - count_until(shelves, below)
    for i, shelf in ipairs(shelves) do
      local before = count_until({ shelf }, below)
      local tied = math.min(left, count_until({ shelf }, high < 2 ^ 40 and high or '+inf') - before)
      counts[i], left = before + tied, left - tied
    end
    return counts
  end

  local ranks, heads = split(from_left and skip or math.max(0, count_until(shelves, '+inf') - skip)), {}
  local function head(i)
    -- Redis would write the number as a float, which is much slower.
    local rank = string.format('%d', from_left and ranks[i] or ranks[i] - 1)
    heads[i] = heads[i] or rank ~= '-1' and redis.call('ZRANGE', shelves[i], rank, rank, 'WITHSCORES') or {}
    return heads[i][2]
  end

  return function()
    local best, best_score
    for i = 1, #shelves do
      local score = head(i)
      if score and (not best or (tonumber(score) < tonumber(best_score)) == from_left) then
        best, best_score = i, score
      end
    end
    if not best then return nil end
    local entry = heads[best]
    ranks[best], heads[best] = ranks[best] + (from_left and 1 or -1), false
    return entry[1], entry[2], shelves[best]
  end
end

-- Those of the shelves that have an entry with a score up to `most`.
local function shelves_until(shelves, most)
  local found = {}
  for _, shelf in ipairs(shelves) do found[#found + 1] = count_until({ shelf }, most) > 0 and shelf or nil end
  return found
end
