-- Reads a page of due jobs for the one scheduler that has the claim, or says how long to wait.
--
-- Redis gives a score only together with its payload, which may be large. So times are found by
-- counting, and the only payloads that are read are those of the page.
--
-- ARGV: scheduler, seconds of a claim's grace, bytes of a page that earn one more, the longest wait,
--   the place of the stored schedules among the sets (from 1, or 0 for none), and for each set its name and
--   the entries to skip
-- Reply: {'wait', microseconds, {}}, or {'jobs', the set's index from 0, each payload with its score}, or {'ticks',
--   the time in microseconds, each schedule's name, a line break and its definition with its score}, or
--   {'withdrawals', 0, {}}

local PRECISION_SECONDS = 0.00025

local scheduler, grace, bytes_per_grace, longest_wait = next_arg(), next_number(), next_number(), next_number()

local sets, ticks_place = {}, next_number()
while has_args() do
  local name = next_arg()
  local shelves = stored_format ~= '1' and shelves_of(name) or name ~= 'resting' and { keys[name] } or {}
  sets[#sets + 1] = { shelves = shelves, skip = next_number(), index = #sets }
end
if ticks_place > 0 and stored_format ~= '1' then
  table.insert(sets, ticks_place, { shelves = { keys.next_ticks }, skip = 0, definitions = keys.stored_schedules() })
end

local function count_due(set, time) return count_until(set.shelves, time) - set.skip end
local function any_due(time)
  for _, set in ipairs(sets) do
    if count_due(set, time) > 0 then return true end
  end
  return false
end

local function wait(seconds) return { 'wait', math.ceil(seconds * 1e6), {} } end

local function claim(from, time)
  local lapses = time + grace
  local value = string.format('%s %s %d %.6f', scheduler, from, now(), lapses)
  redis.call('SET', keys.promoter, value, 'PX', math.ceil((lapses - now()) * 1000))
end

-- A claim from the future was made before the clock was set back.
local holder, from, made, lapses = tostring(redis.pcall('GET', keys.promoter)):match('^(%S+) (%S+) (%d+) (%d+%.%d+)$')
local is_in_force = holder and tonumber(made) <= now() and now() < tonumber(lapses)
if is_in_force and holder ~= scheduler and not any_due('(' .. from) then return wait(lapses - now()) end

local early, late = now(), now() + longest_wait
local is_any_near = any_due(late)

for _, set in ipairs(is_any_near and sets or {}) do
  local count = math.min(count_due(set, now()), PAGE_JOBS)
  if count > 0 then
    local page, bytes, next_entry = {}, 0, read_shelves(shelves_until(set.shelves, now()), true, set.skip)
    for i = 2, 2 * count, 2 do
      if bytes >= PAGE_BYTES then break end
      local entry, score = next_entry()
      if set.definitions then entry = entry .. '\n' .. (redis.call('HGET', set.definitions, entry) or '') end
      page[i - 1], page[i], bytes = entry, score, bytes + #entry
    end
    claim('-inf', now() + grace * math.floor(bytes / bytes_per_grace))
    return set.index and { 'jobs', set.index, page } or { 'ticks', now() * 1e6, page }
  end
end

if stored_format ~= '1' and redis.call('EXISTS', keys.withdrawals) == 1 then return { 'withdrawals', 0, {} } end
if holder == scheduler then redis.call('DEL', keys.promoter) end
if not is_any_near then return wait(longest_wait) end

-- The next job is due after `early`, and by `late`.
while late - early > PRECISION_SECONDS do
  local middle = (early + late) / 2
  if any_due(middle) then late = middle else early = middle end
end
if late - now() <= grace then claim(string.format('%.6f', early), late) end
return wait(late - now())
