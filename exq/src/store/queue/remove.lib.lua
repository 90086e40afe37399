-- Removes chosen entries from anywhere in a queue.

-- A list has no cheap removal from its middle, so entries are overwritten with this, and all are
-- swept in one pass.
local GAP = 'exq:removed'
-- How far behind its old position an entry is looked for. Entries move towards the front, except
-- when jobs are put back ahead of them.
local DRIFT = 50000
-- Up to this position, a search from the front costs little.
local SHALLOW = 5000
-- How many entries a step may search through. Redis skips whole blocks on its way to an index, so
-- getting to an entry and overwriting it counts as this share of a search.
local MOST_SEARCHED, INDEXING = 250000, 1 / 200

-- Begins removals from one of a queue's lists, whose front is on the side `front`.
local function removals(where, front)
  local key, direction = where.key, front == 'left' and 1 or -1
  local to_front, size = direction == 1 and 'LPUSH' or 'RPUSH', redis.call('LLEN', key)
  -- How far entries are from where they were read, and the span of the gaps.
  local shift, gaps, first_gap, last_gap = 0, 0, math.huge, 0
  local list, searched, bytes_read, has_searched = {}, 0, 0, false

  function list.is_spent() return searched >= MOST_SEARCHED or bytes_read >= PAGE_BYTES end

  -- Turns a position into a list index, and a negative index back.
  local function index_of(position) return direction == 1 and position or -position - 1 end

  local function is_at(payload, position)
    local entry = position >= 0 and redis.call('LINDEX', key, index_of(position))
    if not entry then return false end
    searched, bytes_read = searched + math.min(position, size - position) * INDEXING, bytes_read + #entry
    return entry == payload
  end

  -- The position of an entry that is not where it was expected, if it is there at all. LPOS compares
  -- in place, so large neighbours cost nothing.
  local function search(payload, position)
    local deep = position > SHALLOW
    local from_back = deep and position > size / 2
    local rank, reach = from_back and -direction or direction, from_back and size or position + DRIFT
    local index = redis.call('LPOS', key, payload, 'RANK', rank, 'MAXLEN', reach)
    local found = index and (direction == 1 and index or size - index - 1)
    -- The first search is free, or a step deep in a queue that workers are draining would end with it.
    local passed = found and (from_back and size - found or found) or math.min(reach, size)
    searched, has_searched = searched + (has_searched and passed or 0), true
    -- The neighbouring entries have moved by the same distance.
    if found and deep then shift = shift + found - position end
    return found
  end

  -- Gives an entry its fate. Answers 1 if it moved, 0 if it is gone, or why it must stay.
  function list.remove(payload, read_at, fate)
    local position = read_at + shift
    if not is_at(payload, position) then
      position = search(payload, math.max(position, 0))
      if not position then return 0 end
    end
    -- The gap is written before the fate, which may push to this same list and shift its positions.
    redis.call('LSET', key, index_of(position), GAP)
    local problem = apply(fate, payload)
    if problem then
      redis.call('LSET', key, index_of(position), payload)
      return problem
    end
    gaps, first_gap, last_gap = gaps + 1, math.min(first_gap, position), math.max(last_gap, position)
    if where.partition or fate.target == where.queue then
      local grown = redis.call('LLEN', key) - size
      size, shift = size + grown, fate.action == to_front and shift + grown or shift
    end
    return 1
  end

  function list.sweep()
    local nearer_end = last_gap < size - first_gap and direction or -direction
    if gaps > 0 then redis.call('LREM', key, nearer_end * gaps, GAP) end
    if where.sequence then
      shorten_sequence(where.queue, where.partition, where.sequence, gaps)
    elseif where.partition then
      backlog_of(where.queue).change(where.partition)[where.priority] = redis.call('LLEN', key)
    end
  end

  return list
end
