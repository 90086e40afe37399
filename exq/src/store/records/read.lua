-- Reads a record, or a page of its journal.
--
-- ARGV: 'record', a jid or an id, and whether to give a success's value  |  'journal', an id, how many entries to skip
-- Reply: false or {id, jid, state, ending, its text, progress, queue, route, score, the parent's id, who has
--   cancelled it}, with false for what it lacks  |  the entries

local what, name = next_arg(), next_arg()

if what == 'journal' then
  local key, skip, entries, bytes = keys.of_job('journal', name), next_number(), {}, 0
  while #entries < PAGE_JOBS and bytes < PAGE_BYTES do
    local entry = redis.call('LINDEX', key, skip + #entries)
    if not entry then break end
    entries[#entries + 1], bytes = entry, bytes + #entry
  end
  return entries
end

local id = find_record(name)
must(error_of(id))
local key = keys.of_job('job', id)
local jid, state, ending, progress, queue, route, score, siblings, cancel = unpack(
  redis.call('HMGET', key, 'jid', 'state', 'ending', 'progress', 'queue', 'route', 'score', 'siblings', 'cancel')
)
if not state then return false end
local text = ending and (ending ~= 'succeeded' or next_arg() == '1') and redis.call('HGET', key, 'text')
local parent = siblings and siblings:match('^%x+')
return { id, jid, state, ending, text, progress, queue, route, score ~= '' and score, parent, cancel }
