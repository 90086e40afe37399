-- Records a lane's finished jobs and fills its free slots. A repeat changes nothing.
--
-- ARGV: (fates), lane, exchange number, queue, pop command, want, tally, how many slots are done,
--   count and the done slots followed by the spare ones, count and each rewritten slot with its payload,
--   count and the routes of the done jobs that have one, the effects of the done slots, then any number of: slot, fate
-- Reply: 'lost', 'fenced', or {jobs, drained, stuck slots, problem, microseconds to hold off or false,
--   the time, whether the jobs count toward a rate, evictions or false,
--   false or {the first score in the rotation, whether the plain list has jobs}}

local id, number = next_arg(), next_number()
local queue, pop, want, tally = next_arg(), next_arg(), next_number(), read_tally()
local done, first_slot = next_number(), next_range()
local first_rewrite, last_rewrite = next_range()
local first_route, last_route = next_range()
local effects, fates = read_effects(), read_slot_fates()

local lane, last_done = keys.lane(id), first_slot + done - 1

-- The slots still say what the first reply was.
local function repeat_reply()
  local jobs, stuck, bytes = {}, {}, 0
  for i = 1, want do
    local job = bytes < PAGE_BYTES and redis.call('HGET', lane, ARGV[first_slot + i - 1])
    if not job then break end
    jobs[i], bytes = job, bytes + #job
  end
  for _, fate in ipairs(fates) do
    if redis.call('HEXISTS', lane, fate.slot) == 1 then stuck[#stuck + 1] = fate.slot end
  end
  return { jobs, 0, stuck, false, false, now_text(), 0, false, false }
end

-- Check.
local state = redis.call('HGET', lane, 'state')
local last = tonumber(state)
if state and not last then return 'fenced' end
if not last or number > last + 1 then return 'lost' end
if number <= last then return repeat_reply() end

-- Apply.
apply_effects(effects, 'done')
for i = first_route, last_route do end_routed_run(queue, parse_route(ARGV[i])) end
repay_slots(lane, first_slot, last_done)
local _, stuck, refusal = apply_to_slots(lane, queue, fates)
local evicted = conclude_fates()

-- Take. Limits are consulted even if nothing is wanted, since freed room must be handed on.
local share, taken = take(pop, queue, id:match('^(.*):'), want, done)
local jobs = taken.jobs

-- Write. No command that can fail may run between `take` and this write, or the jobs would be lost.
local fields = { 'state', number }
for i = 1, #jobs do
  fields[2 * i + 1], fields[2 * i + 2] = ARGV[first_slot + i - 1], jobs[i]
end
call_on('HSET', lane, fields, 1, #fields)
call_on('HDEL', lane, ARGV, first_slot + #jobs, last_done)
call_on('HSET', lane, ARGV, first_rewrite, last_rewrite)

-- Count.
local hold = account(share, #jobs) or taken.is_damaged and LONGEST_HOLD or false
local is_rated = taken.is_rated or share.rates and next(share.rates)
count_runs(tally)

return {
  jobs, taken.drained and 1 or 0, stuck, taken.problem or share.problem or refusal, hold and math.ceil(hold * 1e6),
  now_text(), is_rated and 1 or 0, evicted, taken.rest or false,
}
