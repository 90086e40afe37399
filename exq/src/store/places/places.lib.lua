-- Reads a place from ARGV. That is a set's name, or one of a queue's lists:
--   'queue', queue  |  'partition', queue, partition, priority  |  'sequence', queue, partition, name

local function read_place()
  local kind = next_arg()
  if kind == 'schedule' or kind == 'retry' or kind == 'resting' or kind == 'dead' then return { set = kind } end
  local list = { queue = next_arg() }
  if kind == 'queue' then
    list.key = keys.queue(list.queue)
  elseif kind == 'partition' then
    list.partition, list.priority = next_arg(), next_arg()
    list.key = keys.backlog(list.queue).part(list.partition, list.priority)
  else
    list.partition, list.sequence = next_arg(), next_arg()
    list.key = keys.backlog(list.queue).sequence(list.partition, list.sequence)
  end
  return list
end
