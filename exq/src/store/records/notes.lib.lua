-- Carries out what running jobs write to their records, and answers with what they have yet to read.

-- By tag. Each reads its arguments, and gives {refusal, run}. If `refusal` answers a reason, nothing of the note
-- is written. `run` is called once the note's entries are in the journal.
local CHANGES = {}

function CHANGES.open(id, lane)
  local route, jid, keep, owner, queue = next_arg(), next_arg(), next_number(), lane.owner, lane.queue
  local function run()
    raise_format()
    local record = read_record(id)
    if record.state == 'resting' or record.state == 'dead' or record.state == 'closed' then
      note_move(record, parse_route(route), 'hand')
    end
    redis.call('HSET', record.key, 'state', 'running', 'owner', owner, 'queue', queue, 'route', route, 'stale', '')
    if keep == 0 or record.keep then return end
    redis.call('HSET', record.key, 'keep', keep)
    if jid ~= id and not record.jid and not is_jid_taken(jid) then
      redis.call('SET', keys.of_job('jid', jid), id)
      redis.call('HSET', record.key, 'jid', jid)
    end
  end
  return { refusal = obstacle_to_routes, run = run }
end

function CHANGES.rewrite(_, lane)
  local slot, payload = next_arg(), next_arg()
  return { run = function() redis.call('HSET', lane.key, slot, payload) end }
end

function CHANGES.checkpoint(id)
  local value = next_arg()
  return { run = function() redis.call('SET', keys.of_job('checkpoint', id), value) end }
end

function CHANGES.progress(id)
  local value = next_arg()
  return { run = function() redis.call('HSET', keys.of_job('job', id), 'progress', value) end }
end

-- The mark is what send.lua reads.
function CHANGES.event(id)
  local events, name, mark = keys.of_job('events', id), next_arg(), next_arg()
  local function run()
    if mark == 'open' then redis.call('HDEL', events, name) else redis.call('HSETNX', events, name, mark) end
  end
  return { run = run }
end

function CHANGES.abandon(id)
  local call = next_arg()
  return { run = function() withdraw(read_record(id), call) end }
end

-- Deletes a child that is dead, since another takes its place.
local function supersede(id)
  local record = read_record(id)
  local payload, shelf = locate(record)
  if record.state == 'dead' and payload and not apply({ action = 'drop', rewritten = '', effects = {} }, payload) then
    redis.call('ZREM', shelf, payload)
  end
end

function CHANGES.spawn(id, _, known)
  local call, first_old, last_old = next_number(), next_range()
  local is_overdraft, excess = read_overdraft()
  local items, parent = read_items(next_number()), nil

  local function refusal()
    parent = read_record(id)
    -- A dead child may have been revived since the job decided to replace it.
    if parent.cancel or first_old <= last_old and (parent.news or 0) + 0 > known then return 'EXQNEWS' end
    return error_of(excess) or check_items(items)
  end

  local function run()
    for i = first_old, last_old do pcall(supersede, ARGV[i]) end
    local brood, members = brood_of(parent), {}
    store_items(items, { 'siblings', brood, 'call', call })
    for _, item in ipairs(items) do
      if item.holder then
        local holder = cjson.encode((item.holder:gsub('[\128-\255]', '?')))
        wake(id, append('RPUSH', id, child_entry(item.route.record, 'duplicate', holder)))
      else
        members[#members + 1], members[#members + 2] = call, item.route.record
      end
    end
    call_on('ZADD', keys.of_job('children', brood), members, 1, #members)
    if is_overdraft then overdraw(items, 0) end
  end
  return { refusal = refusal, run = run }
end

-- A count, and for each note: the record's id, how many entries the job has read, count and the new entries,
-- count and each change's tag with its arguments. `lane` is {key, owner, queue}.
local function read_notes(lane)
  local notes = {}
  for i = 1, next_number() do
    local note = { id = next_arg(), known = next_number() }
    note.first, note.last = next_range()
    for j = 1, next_number() do note[j] = CHANGES[next_arg()](note.id, lane, note.known) end
    notes[i] = note
  end
  return notes
end

local function write_note(note)
  for _, change in ipairs(note) do
    note.problem = change.refusal and change.refusal()
    if note.problem then return end
  end
  for i = note.first, note.last do note.length = append('RPUSH', note.id, ARGV[i]) end
  for _, change in ipairs(note) do change.run() end
  note.is_written = true
end

local function write_notes(notes)
  for _, note in ipairs(notes) do
    local succeeded, problem = pcall(write_note, note)
    note.problem = note.problem or not succeeded and problem_of(problem)
  end
end

-- For each note, 0 if it was written and its entries are the only ones that the job had not read. Otherwise
-- {the journal's length, why the note was refused or false, some of the entries after those that the job has read}.
-- After a repeat, the job learns from those entries what was written.
local function answer_notes(notes)
  local answers, room, bytes = {}, 4 * PAGE_JOBS, 0
  for i, note in ipairs(notes) do
    local key = keys.of_job('journal', note.id)
    local length = #note == 0 and note.length or redis.pcall('LLEN', key)
    if note.is_written and length == note.known + note.last - note.first + 1 then
      answers[i] = 0
    else
      local entries = {}
      for index = note.known, (tonumber(length) or 0) - 1 do
        if room == 0 or bytes >= PAGE_BYTES then break end
        entries[#entries + 1] = redis.call('LINDEX', key, index)
        room, bytes = room - 1, bytes + #entries[#entries]
      end
      local problem = note.problem or error_of(length) or not note.is_written and obstacle_to_routes()
      answers[i] = { tonumber(length) or 0, problem, entries }
    end
  end
  return answers
end
