-- Releases a lock as its holder's end would, or deletes the jobs that wait under it.
--
-- ARGV: 'release' or 'withdraw', token
-- Reply: whether there was anything to do

local what, token = next_arg(), next_arg()
local found
if what == 'withdraw' then
  found = withdraw_waiting(token)
else
  found = redis.call('GET', keys.lock(token))
  if found then pass_lock(token, found) end
end
save_backlogs()
return found and 1 or 0
