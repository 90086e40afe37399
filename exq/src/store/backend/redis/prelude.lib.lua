-- Opens every script, after the keys' names: Redis's clock, reading ARGV in order, and errors.

-- Seconds since 1970, read at most once, so that one step happens at one time.
local clock
local function now()
  if not clock then
    local time = redis.call('TIME')
    clock = time[1] + time[2] / 1e6
  end
  return clock
end

-- The same as `Timestamp` writes it.
local function now_text() return string.format('%.6f', now()) end

-- `Timestamp::MAX`.
local NEVER = 95617584000

-- The time so many seconds from now.
local function after(seconds) return math.min(now() + seconds, NEVER) end

-- A long ARGV comes packed, as packing.rs describes.
local ARGV = ARGV
if KEYS[2] == KEYS[1] then
  local parts, count = ARGV, 0
  ARGV = {}
  for _, part in ipairs(parts) do
    local values = cmsgpack.unpack(part)
    for i = 1, #values do ARGV[count + i] = values[i] end
    count = count + #values
  end
end

local args_read = 0
local function next_arg()
  args_read = args_read + 1
  return ARGV[args_read]
end
local function next_number() return tonumber(next_arg()) end
local function has_args() return args_read < #ARGV end

-- Reads a count, skips that many arguments, and gives the first and the last of their indexes.
local function next_range()
  local count = next_number()
  args_read = args_read + count
  return args_read - count + 1, args_read
end

-- `unpack` fails at 8,000 values. The step is even, so that it never splits a field from its value.
local UNPACK_STEP = 1000

-- Calls a command on values[first..last].
local function call_on(command, key, values, first, last)
  for from = first, last, UNPACK_STEP do
    redis.call(command, key, unpack(values, from, math.min(from + UNPACK_STEP - 1, last)))
  end
end

-- The message, if a reply of redis.pcall is an error.
local function error_of(reply)
  return type(reply) == 'table' and reply.err
end

-- The message of what Lua's pcall has caught.
local function problem_of(caught) return error_of(caught) or tostring(caught) end

-- Ends the script with an error, if a function has answered with a problem.
local function must(problem)
  if problem then error({ err = problem }) end
end
