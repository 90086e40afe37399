-- Adds an event to a job's journal, and wakes the job. A repeat is answered the same.
--
-- ARGV: the id of its record, the event's name, the sender's token, the entry
-- Reply: 'sent', 'repeated' (the name has had an event), 'late' (its wait has timed out), 'ended' or 'full'

local MOST_EVENTS = 10000

local record, name, token, entry = read_record(next_arg()), next_arg(), next_arg(), next_arg()
local events = keys.of_job('events', record.id)

local sender = redis.call('HGET', events, name)
if sender == token then
  -- A repeat comes on a new connection. Only after a write there does WAIT cover the first try.
  redis.call('HSET', events, name, token)
  return 'sent'
end
if sender then return sender == '' and 'late' or 'repeated' end
if not record.state or record.state == 'closed' then return 'ended' end
if redis.call('HLEN', events) >= MOST_EVENTS or not has_room_for(record.id, #entry) then return 'full' end

local length = append('RPUSH', record.id, entry)
redis.call('HSET', events, name, token)
wake(record.id, length)
save_backlogs()
return 'sent'
