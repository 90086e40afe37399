-- Counts the jobs that wait in some queues.
--
-- ARGV: any number of queues

local total = 0
while has_args() do
  local plain, routed = measure(next_arg())
  total = total + plain + routed
end
return total
