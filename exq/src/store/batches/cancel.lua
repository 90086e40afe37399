-- Marks a batch as cancelled for as long as it has pending members, and tells every worker.
--
-- ARGV: id
-- Reply: false if there is no such batch, else how many members are pending

local id = next_arg()
local key, pending = keys.batch(id)
if redis.call('EXISTS', key) == 0 then return false end

local count = redis.call('SCARD', pending)
if count > 0 then
  redis.call('SADD', keys.cancelled, id)
  for _, owner in ipairs(redis.call('ZRANGE', keys.owners, 0, -1)) do
    leave_signal(keys.process(owner)[1], 'ABORT:batch:' .. id)
  end
end
return count
