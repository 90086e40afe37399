-- Reads routes, which wire/route.rs describes. Names stay encoded, but for a sequence's queue.

local function parse_route(text)
  local partition, rest, priority, record = text:match('^([^:]*)(.*):(%l*)#?(%x*)$')
  if priority ~= 'normal' and priority ~= 'high' and priority ~= 'low' then return nil end
  local queue, sequence, ticket, at_death = rest:match('^:([^:]*):([^:]*):([^:]*):([^:]*)$')
  return {
    text = text,
    record = record ~= '' and record,
    partition = partition,
    priority = priority,
    queue = queue and queue:gsub('%%(%x%x)', function(hex) return string.char(tonumber(hex, 16)) end),
    sequence = sequence,
    ticket = ticket,
    holds = at_death == 'hold',
  }
end

-- The route that a payload opens with, or nil for a plain job.
local function route_of(payload)
  local text = payload:match('^{"exq_route":"([^"]*)"')
  return text and parse_route(text)
end

-- Microseconds since 1970, but never the same twice, so that a score can serve as a cursor.
local stamps = 0
local function new_stamp()
  stamps = stamps + 1
  return math.floor(now() * 1e6) + stamps
end
