-- The steps of an exchange that has more than plain successes, or whose queue is more than a list.
--
-- Reads from ARGV: (fates), the lane, its owner and its queue, (notes), count and the routes of the done jobs that
--   have one, the effects of the done slots, then any number of: slot, fate

local holder = { id = next_arg(), owner = next_arg(), queue = next_arg() }
holder.key = keys.lane(holder.id)
local notes = read_notes(holder)
local first_route, last_route = next_range()
local effects, fates = read_effects(), read_slot_fates()

-- Adds to `taken` what a repeat can also tell: the answers to the notes, and the jobs' batches that are cancelled.
local function describe(taken)
  taken.answers, taken.cancelled = answer_notes(notes), cancelled_batches(taken.jobs)
  return taken
end

-- Writes the notes, gives the finished jobs their fates, and takes the next ones. Answers what `take_plain` would,
-- with `stuck`, `evicted`, and `count`, which is to be called once the jobs are in their slots.
local function apply_and_take(pop, want, first_done, last_done)
  local lane, queue = holder.key, holder.queue
  write_notes(notes)
  apply_effects(effects, 'done')
  for i = first_route, last_route do end_routed_run(queue, parse_route(ARGV[i])) end
  repay_slots(lane, first_done, last_done)
  local _, stuck, refusal = apply_to_slots(lane, queue, fates)
  local evicted = conclude_fates()

  -- Limits are consulted even if nothing is wanted, since freed room must be handed on.
  local share, taken = take(pop, queue, holder.owner, want, last_done - first_done + 1)
  taken.stuck, taken.evicted = stuck, evicted
  function taken.count()
    taken.hold = account(share, #taken.jobs) or taken.is_damaged and LONGEST_HOLD
    taken.is_rated = taken.is_rated or share.rates and next(share.rates)
    taken.problem = taken.problem or share.problem or refusal
    describe(taken)
  end
  return taken
end

return { fates = fates, describe = describe, apply_and_take = apply_and_take }
