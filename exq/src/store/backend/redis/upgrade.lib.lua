-- Routed jobs need format 2, since a 0.1 worker would return them to the plain list and release nothing.

local format_obstacle

-- Why this namespace can't take its first routed job, or false. It changes nothing.
local function obstacle_to_routes()
  if format_obstacle ~= nil then return format_obstacle end
  local format = redis.call('GET', keys.format) or '1'
  format_obstacle = format ~= '1' and format ~= '2' and 'EXQFORMAT ' .. format
  for _, owner in ipairs(format == '1' and redis.call('ZRANGE', keys.owners, 0, -1) or {}) do
    if redis.call('HEXISTS', keys.owner(owner), 'format') == 0 then format_obstacle = 'EXQUPGRADE ' .. owner end
  end
  return format_obstacle
end

local is_raised = false

-- Called before a routed job is written. A job that exists already is written whatever the obstacle,
-- as after Redis has lost the format's key.
local function raise_format()
  if not is_raised and (redis.call('GET', keys.format) or '1') == '1' then redis.call('SET', keys.format, '2') end
  is_raised = true
end
