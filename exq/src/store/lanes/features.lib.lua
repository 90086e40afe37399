-- The steps of an exchange that has more than plain successes, or whose queue is more than a list.
--
-- Reads from ARGV: (fates), count and the routes of the done jobs that have one, the effects of the done
--   slots, then any number of: slot, fate

local first_route, last_route = next_range()
local effects, fates = read_effects(), read_slot_fates()

-- Gives the finished jobs their fates, and takes the next ones. Answers what `take_plain` would, with
-- `stuck`, `evicted`, and `count`, which is to be called once the jobs are in their slots.
local function apply_and_take(id, queue, pop, want, first_done, last_done)
  local lane = keys.lane(id)
  apply_effects(effects, 'done')
  for i = first_route, last_route do end_routed_run(queue, parse_route(ARGV[i])) end
  repay_slots(lane, first_done, last_done)
  local _, stuck, refusal = apply_to_slots(lane, queue, fates)
  local evicted = conclude_fates()

  -- Limits are consulted even if nothing is wanted, since freed room must be handed on.
  local share, taken = take(pop, queue, id:match('^(.*):'), want, last_done - first_done + 1)
  taken.stuck, taken.evicted = stuck, evicted
  function taken.count()
    taken.hold = account(share, #taken.jobs) or taken.is_damaged and LONGEST_HOLD
    taken.is_rated = taken.is_rated or share.rates and next(share.rates)
    taken.problem = taken.problem or share.problem or refusal
  end
  return taken
end

return { fates = fates, apply_and_take = apply_and_take }
