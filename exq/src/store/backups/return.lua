-- Moves a page of an Exq node's backup list to the front of its queue, unless the node is alive.
--
-- ARGV: limit, (a backup)
-- Reply: false if there is no such list, else {node, queue, moved, left}

local limit = next_number()
local backup, chosen = read_backup()
if not backup then return false end

-- The newest job is on the left. It goes first, so that the oldest ends up at the very front.
local moved, bytes = 0, 0
while not chosen.is_alive and moved < limit and bytes < PAGE_BYTES do
  local payload = redis.call('LINDEX', backup, 0)
  if not payload then break end
  must(place(chosen.push, chosen.queue, payload, nil))
  redis.call('LTRIM', backup, 1, -1)
  moved, bytes = moved + 1, bytes + #payload
end
return { chosen.node, chosen.queue, moved, redis.call('LLEN', backup) }
