-- What a command that counts answers, or 0 for a key of the wrong type.
local function count_of(...)
  local count = redis.pcall(...)
  local problem = error_of(count)
  must(problem and not problem:find('^WRONGTYPE') and problem)
  return tonumber(count) or 0
end
