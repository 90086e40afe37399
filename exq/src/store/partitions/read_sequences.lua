-- Describes up to a page of a partition's sequences in which jobs wait, the oldest first.
--
-- ARGV: queue, partition, the stamp to begin after, limit
-- Reply: for each, {name, stamp, how many jobs wait, the entry in `firsts`}

local key, partition, stamp, limit = keys.backlog(next_arg()), next_arg(), next_arg(), next_number()
local index = key.part(partition, 'sequences')
local flat = redis.call('ZRANGEBYSCORE', index, '(' .. stamp, '+inf', 'WITHSCORES', 'LIMIT', 0, limit)

local rows = {}
for i = 1, #flat, 2 do
  local name = flat[i]
  local first = redis.call('HGET', key.part(partition, 'firsts'), name) or ''
  rows[#rows + 1] = { name, tonumber(flat[i + 1]), redis.call('LLEN', key.sequence(partition, name)), first }
end
return rows
