-- Cancels a job, and goes on with the children that are to be cancelled.
--
-- ARGV: the id of its record, or '' for none
-- Reply: whether it was still to be cancelled, its payload if that has moved or false, whether children may be left

local id = next_arg()
local is_cancelled, payload = false, nil
if id ~= '' then is_cancelled, payload = cancel(read_record(id), 'caller') end
local succeeded, is_unfinished = pcall(continue_withdrawals)
save_backlogs()
must(not succeeded and problem_of(is_unfinished))
return { is_cancelled and 1 or 0, payload or false, is_unfinished and 1 or 0 }
