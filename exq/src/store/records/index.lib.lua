-- Finds a record by its job's jid, and makes the record of a new job. `mod.rs` describes the scheme.

-- The id of the record that a jid, or an id, names. There may be no such record.
local function find_record(name) return redis.pcall('GET', keys.of_job('jid', name)) or name end

-- Whether a job that has not ended goes by this jid.
local function is_jid_taken(jid)
  local id = find_record(jid)
  local found = type(id) == 'string' and redis.pcall('HMGET', keys.of_job('job', id), 'state', 'ending')
  return found and found[1] and (found[2] or '') == ''
end

-- Makes the record of an item that `store_jobs` is storing. `family` are the fields of a child.
local function create_record(item, family)
  local id, fields = item.route.record, { 'state', 'waiting', 'queue', item.queue, 'route', item.route.text }
  local function add(...)
    for _, value in ipairs({ ... }) do fields[#fields + 1] = value end
  end
  if item.keep > 0 then add('keep', item.keep) end
  if item.due then add('set', 'schedule', 'score', item.due) end
  if family then add(unpack(family)) end
  if item.fields then add(unpack(item.fields)) end
  if item.jid ~= id then
    add('jid', item.jid)
    redis.call('SET', keys.of_job('jid', item.jid), id)
  end
  redis.pcall('HSET', keys.of_job('job', id), unpack(fields))
end
