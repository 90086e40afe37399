-- Records a lane's finished jobs and fills its free slots. A repeat changes nothing.
--
-- ARGV: lane, exchange number, queue, pop command, want, tally, how many slots are done, count and the done
--   slots followed by the spare ones, count and each rewritten slot with its payload, whether there is
--   nothing else to record, (features)
-- Reply: 'lost', 'fenced', or {jobs, drained, stuck slots, problem, microseconds to hold off or false,
--   the time, whether the jobs count toward a rate, evictions or false,
--   false or {the first score in the rotation, whether the plain list has jobs}, the answers to the notes,
--   the jobs' batches that are cancelled}

local id, number = next_arg(), next_number()
local queue, pop, want, tally = next_arg(), next_arg(), next_number(), read_tally()
local done, first_slot = next_number(), next_range()
local first_rewrite, last_rewrite = next_range()
local is_bare = next_arg() == '1'

local lane, last_done = keys.lane(id), first_slot + done - 1

-- The slots still say what the first reply was.
local function repeat_reply()
  local jobs, stuck, bytes = {}, {}, 0
  for i = 1, want do
    local job = bytes < PAGE_BYTES and redis.call('HGET', lane, ARGV[first_slot + i - 1])
    if not job then break end
    jobs[i], bytes = job, bytes + #job
  end
  local features = on_demand()
  for _, fate in ipairs(features.fates) do
    if redis.call('HEXISTS', lane, fate.slot) == 1 then stuck[#stuck + 1] = fate.slot end
  end
  local taken = features.describe({ jobs = jobs })
  return { jobs, 0, stuck, false, false, now_text(), 0, false, false, taken.answers, taken.cancelled }
end

-- Check.
local state = redis.call('HGET', lane, 'state')
local last = tonumber(state)
if state and not last then return 'fenced' end
if not last or number > last + 1 then return 'lost' end
if number <= last then return repeat_reply() end

-- Apply and take.
local taken = { jobs = {} }
if is_bare and redis.call('EXISTS', keys.overdraft, keys.cancelled, keys.rules(queue), keys.turns(queue)) == 0 then
  take_plain(pop, queue, want, taken)
else
  taken = on_demand().apply_and_take(pop, want, first_slot, last_done)
end
local jobs = taken.jobs

-- Write. No command that can fail may run between the taking and this write, or the jobs would be lost.
local fields = { 'state', number }
for i = 1, #jobs do
  fields[2 * i + 1], fields[2 * i + 2] = ARGV[first_slot + i - 1], jobs[i]
end
call_on('HSET', lane, fields, 1, #fields)
call_on('HDEL', lane, ARGV, first_slot + #jobs, last_done)
call_on('HSET', lane, ARGV, first_rewrite, last_rewrite)

-- Count.
if taken.count then taken.count() end
count_runs(tally)

return {
  jobs, taken.drained and 1 or 0, taken.stuck or {}, taken.problem or false,
  taken.hold and math.ceil(taken.hold * 1e6) or false, now_text(), taken.is_rated and 1 or 0, taken.evicted or false,
  taken.rest or false, taken.answers or {}, taken.cancelled or {},
}
