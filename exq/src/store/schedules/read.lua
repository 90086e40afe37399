-- Reads a page of stored schedules in order of name.
--
-- ARGV: the first name to read, how many
-- Reply: for each {name, definition, next tick, latest tick or false}

local from, limit, definitions, fired, names = next_arg(), next_number(), keys.stored_schedules()
local page, bytes = {}, 0
for _, name in ipairs(redis.call('ZRANGE', names, '[' .. from, '+', 'BYLEX', 'LIMIT', 0, limit)) do
  if bytes >= PAGE_BYTES then break end
  local definition = redis.call('HGET', definitions, name) or ''
  local next_tick = redis.call('ZSCORE', keys.next_ticks, name) or NEVER
  page[#page + 1], bytes = { name, definition, next_tick, redis.call('HGET', fired, name) }, bytes + #definition
end
return page
