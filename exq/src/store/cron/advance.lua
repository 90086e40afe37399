-- Replaces a schedule's cursor and stores its tick's job, unless another worker was quicker.
--
-- ARGV: the schedule's name, the cursor that was seen or '', the new one, the new one if no job is stored,
--   its TTL in ms, when the period of the job's lock began, (intake)
-- Reply: false if the cursor is not the one that was seen, else the conflicts

local key, seen, cursor, cursor_without_job = keys.tick(next_arg()), next_arg(), next_arg(), next_arg()
local ttl, late = next_arg(), math.max(0, now() - next_number())

if (redis.call('GET', key) or '') ~= seen then return false end

local items, refusal = read_jobs()
if refusal then return refusal end
for _, item in ipairs(items) do item.period = item.period and item.period - late end

redis.call('SET', key, cursor_without_job, 'PX', ttl)
local conflicts = store_jobs(items)
if #conflicts < #items then redis.call('SET', key, cursor, 'PX', ttl) end
return conflicts
