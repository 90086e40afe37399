-- Stores a page of an outbox's jobs or buries one row, unless the epoch has passed.
--
-- ARGV: (fates), (guard), whether it is a burial, then a fate or (intake)
-- Reply: false, or {the conflicts, evictions or false}

local is_admitted, note_step = read_guard()
if not is_admitted then return false end

local conflicts = {}
if next_arg() == '1' then
  local fate = read_fate()
  must(apply(fate, fate.rewritten))
else
  local items, refusal = read_jobs()
  if refusal then return refusal end
  conflicts = store_items(items)
end
note_step(true)
return { conflicts, conclude_fates() }
