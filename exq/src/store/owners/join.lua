-- Registers an owner, with the latest format that it knows, and records the format in use.
--
-- ARGV: owner, node id, lease, mortal (1 or 0), then any number of: topic, JSON

local owner, node, lease, mortal = next_arg(), next_arg(), next_arg(), next_arg()

redis.call('SET', keys.format, stored_format)
redis.call('HSET', keys.owner(owner), 'node', node, 'lease', lease, 'mortal', mortal, 'format', 2)
while has_args() do redis.call('HSET', keys.owner(owner), 'declares:' .. next_arg(), next_arg()) end
redis.call('HDEL', keys.owner(owner), 'lapsed')
set_declared(owner, true)
redis.call('ZADD', keys.owners, now() + lease, owner)
