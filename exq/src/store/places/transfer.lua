-- Gives entries of a list or a set their fates. Whoever comes second finds an entry gone.
--
-- ARGV: (fates), (place), the side of its front ('left' or 'right'), then any number of: payload, position, fate
-- Reply: for the entries that one step could do, 1 (moved), 0 (gone) or an error's text; and
--   evictions or false

local where, front = read_place(), next_arg()

local function remove_from_set(payload, _, fate)
  local route = route_of(payload)
  local key = shelf_of(where.set, route)
  if not redis.call('ZSCORE', key, payload) then return 0 end
  -- A job that returns to this set with the same bytes is still the same member.
  local stays = set_of(fate.action, route) == key and (fate.rewritten == '' or fate.rewritten == payload)
  return apply(fate, payload, where.set) or stays and 1 or redis.call('ZREM', key, payload)
end

local list, answers = where.key and removals(where, front), {}
local remove = list and list.remove or remove_from_set
while has_args() do
  answers[#answers + 1] = remove(next_arg(), next_number(), read_fate())
  if list and list.is_spent() then break end
end

if list then list.sweep() end
return { answers, conclude_fates() }
