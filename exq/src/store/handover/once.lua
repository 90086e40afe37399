-- Stores the prepared jobs whose ids are new, all or none.
--
-- ARGV: (receipt), (overdraft), seconds for which an id is recognised, count and the ids, (intake)
-- Reply: for each conflict, the job's index from 0 and a jid

local reply = earlier_reply()
if reply then return reply end

local is_overdraft, excess = read_overdraft()
if excess then return excess end

local seconds, first_id, last_id = next_arg(), next_range()
expect(receipt_key, 'string', 'SET')
for i = first_id, last_id do expect(keys.prepared(ARGV[i]), 'string', 'SET') end
local items, refusal = read_jobs()
if refusal then return refusal end

local conflicts = {}
for i, item in ipairs(items) do
  local id = ARGV[first_id + i - 1]
  item.holder = redis.call('GET', keys.prepared(id))
  if not item.holder then
    store_items({ item })
    note_prepared(id, item.holder or item.jid, seconds)
  end
  if item.holder then conflicts[#conflicts + 1] = { i - 1, item.holder } end
end
save_backlogs()
if is_overdraft then overdraw(items, 0) end
return with_receipt(conflicts)
