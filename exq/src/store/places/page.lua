-- Reads a page of a list or a set.
--
-- Redis tells an entry's size only by copying the entry, so entries are read one at a time.
--
-- ARGV: (place), the end to read from ('left' or 'right'), skip, limit, whether to abridge (1 or 0),
--   and perhaps the length, head and tail of a payload that the caller has
-- Reply: payloads, their scores (in a set), the number of entries in all, and whether the first
--   payload is the caller's and was left empty

-- Each read of a list walks from the nearer end. For each time that it walks this far, it takes one
-- more entry, or a pass over a long queue would take quadratic time.
local WALK = 20000

local where, from_left, skip, limit = read_place(), next_arg() == 'left', next_number(), next_number()
local abridges = next_arg() == '1'
local known_length, known_head, known_tail = next_number(), next_arg(), next_arg()

local key, shelves, size = where.key, {}, where.key and redis.call('LLEN', where.key) or 0
for _, shelf in ipairs(where.set and shelves_of(where.set) or {}) do
  local count = redis.call('ZCARD', shelf)
  size, shelves[#shelves + 1] = size + count, count > 0 and shelf or nil
end
local next_entry = where.set and read_shelves(shelves, from_left, skip)
local payloads, scores, bytes = {}, {}, 0

local function add(payload) payloads[#payloads + 1], bytes = payload, bytes + #payload end

local function read_set()
  local payload, score = next_entry()
  add(payload)
  scores[#payloads] = score
end

local function read_list(rank)
  local count = math.min(1 + math.floor(math.min(rank, size - rank) / WALK), limit - #payloads)
  local first = from_left and rank or -rank - count
  local part = redis.call('LRANGE', key, first, first + count - 1)
  for i = 1, #part do add(part[from_left and i or #part - i + 1]) end
end

local read = where.set and read_set or read_list
while #payloads < math.min(limit, size - skip) and bytes < PAGE_BYTES do read(skip + #payloads) end

local first = payloads[1]
local is_known = first and #first == known_length
  and first:sub(1, #known_head) == known_head and first:sub(-#known_tail) == known_tail
if is_known then payloads[1] = '' end
for i = 1, abridges and #payloads or 0 do payloads[i] = abridge(payloads[i]) end
return { payloads, scores, size, is_known and 1 or 0 }
