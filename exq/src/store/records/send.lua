-- Adds an event to a job's journal, and wakes the job. A repeat is answered the same.
--
-- ARGV: (receipt), the id of its record, the event's name, the entry
-- Reply: 'sent', 'repeated' (the name has had an event), 'late' (its wait has timed out), 'ended' or 'full'

local MOST_EVENTS = 10000

-- The record can't tell a repeat, since the job may have read the event and ended.
local reply = earlier_reply()
if reply then return reply end

local record, name, entry = read_record(next_arg()), next_arg(), next_arg()
local events = keys.of_job('events', record.id)

local earlier = redis.call('HGET', events, name)
if earlier then return earlier == '' and 'late' or 'repeated' end
if not record.state or record.state == 'closed' then return 'ended' end
if redis.call('HLEN', events) >= MOST_EVENTS or not has_room_for(record.id, #entry) then return 'full' end

local length = append('RPUSH', record.id, entry)
redis.call('HSET', events, name, 1)
wake(record.id, length)
save_backlogs()
return with_receipt('sent')
