-- Stores jobs as members of a batch, which it may create. A repeat changes nothing.
--
-- ARGV: (retention), (receipt), (overdraft), (guard), count and for a resumable batch the step's offset and the
--   total, id, change in holds, whether to create it and if so its name and its callbacks for success and for
--   completion, count and the jobs' jids, (intake)
-- Callbacks are a count, and for each: push command, queue, payload, delay, time.
-- Reply: {'yes', 'unknown', 'ended', 'overtaken', 'at' or 'total', the number for the last two, and for each
--   conflict the job's index from 0 and the holder's jid}

-- About what a batch takes besides its callbacks, until it expires.
local RECORD_BYTES = 600

local reply = earlier_reply()
if reply then return reply end

local is_overdraft, excess = read_overdraft()
if excess then return excess end

local is_admitted, note_step = read_guard()
if not is_admitted then return { 'overtaken', 0, {} } end
local offset, total = unpack(ARGV, next_range())

local has_routed_callback = false
local function read_callbacks()
  local callbacks = {}
  for i = 1, next_number() do
    callbacks[i] = { next_arg(), next_arg(), next_arg(), next_number(), next_number() }
    has_routed_callback = expect_route(callbacks[i][3]) or has_routed_callback
  end
  return cmsgpack.pack(callbacks)
end

local id, holds, opens = next_arg(), next_number(), next_arg() == '1'
local name = opens and next_arg()
local on_success, on_complete = opens and read_callbacks(), opens and read_callbacks()
local first_jid, last_jid = next_range()
local key, pending, failed = keys.batch(id)

local offered, known_total = unpack(redis.pcall('HMGET', key, 'offered', 'planned'))
if total and known_total then
  if total ~= known_total then return { 'total', tonumber(known_total), {} } end
  if offered == total or offered ~= offset then
    note_step(offered == total)
    return with_receipt({ 'at', tonumber(offered), {} })
  end
end

expect(receipt_key, 'string', 'SET')
expect(keys.batches, 'zset', 'ZADD')
expect(key, 'hash', 'HINCRBY')
expect(pending, 'set', 'SADD')
expect(failed, 'set', 'SREM')
local items, refusal = read_jobs()
if refusal then return refusal end

if opens then
  if has_routed_callback then raise_format() end
  redis.call('HSET', key, 'created', now(), 'total', 0, 'on_success', on_success, 'on_complete', on_complete)
  if name ~= '' then redis.call('HSET', key, 'name', name) end
  -- Each new batch clears the index of some that have expired.
  local expired = math.min(redis.call('ZCOUNT', keys.batches, '-inf', now()), 1000)
  if expired > 0 then redis.call('ZREMRANGEBYRANK', keys.batches, 0, expired - 1) end
else
  local held = tonumber(redis.call('HGET', key, 'holds'))
  if not held then return { 'unknown', 0, {} } end
  if held <= 0 and redis.call('EXISTS', pending) == 0 then return { 'ended', 0, {} } end
end

local conflicts, refused, members = store_jobs(items), {}, {}
for _, conflict in ipairs(conflicts) do refused[first_jid + conflict[1]] = true end
for i = first_jid, last_jid do
  if not refused[i] then members[#members + 1] = ARGV[i] end
end
if #members > 0 then
  local new = redis.call('SADD', pending, unpack(members)) - redis.call('SREM', failed, unpack(members))
  redis.call('HINCRBY', key, 'total', new)
end
redis.call('HINCRBY', key, 'holds', holds)
if total then
  offered = offset + last_jid - first_jid + 1
  redis.call('HSET', key, 'offered', offered, 'planned', total)
  note_step(offered == tonumber(total))
end
if is_overdraft then overdraw(items, opens and RECORD_BYTES + #name + #on_success + #on_complete or 0) end

conclude_batch(id)
save_backlogs()
return with_receipt({ 'yes', 0, conflicts })
