-- How many jobs a partition may start, by its pause and its limits.

-- A partition's own concurrency replaces the declared one, and its own rates the declared ones.
local function limits_of(declared, own_json)
  if not own_json then return declared end
  local own = no_limits()
  for _, rule in ipairs(cjson.decode(own_json)) do add_rule(own, rule) end
  if own.running == math.huge then own.running = declared.running end
  if not next(own.rates) then own.rates = declared.rates end
  return own
end

-- Answers the room, and if there is none, until when. Room under a concurrency limit comes with a
-- job's end, which wakes the partition.
local function allowance(limits, paused_until, running, starts)
  if paused_until > now() then return 0, paused_until end
  local room, rests_until = limits.running - running, 0
  if room <= 0 then return 0, math.huge end
  local length = next(limits.rates) and count_starts(starts)
  for period, most in pairs(limits.rates) do
    local left, wait = room_in_rate(starts, length, most, period)
    room, rests_until = math.min(room, left), left > 0 and rests_until or math.max(rests_until, now() + wait)
  end
  return room, rests_until
end
