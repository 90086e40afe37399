-- The name of every key that a script touches. `keys.rs` has those that Rust names.
--
-- KEYS[1] is always the namespace's anchor key, from which the other names are made.

local prefix = KEYS[1]:sub(1, -#'xq:anchor' - 1)

local keys = {
  queues = prefix .. 'queues',
  schedule = prefix .. 'schedule',
  retry = prefix .. 'retry',
  dead = prefix .. 'dead',
  overdraft = prefix .. 'xq:overdraft',
  promoter = prefix .. 'xq:promoter',
  format = prefix .. 'xq:format',
  owners = prefix .. 'xq:owners',
  orphans = prefix .. 'xq:orphans',
  blame = prefix .. 'xq:blame',
  batches = prefix .. 'xq:batches',
  cancelled = prefix .. 'xq:cancelled',
  resting = prefix .. 'xq:resting',
  withdrawals = prefix .. 'xq:withdrawals',
  next_ticks = prefix .. 'xq:cron:next',
}

function keys.queue(queue) return prefix .. 'queue:' .. queue end
function keys.lock(token) return prefix .. 'unique:' .. token end
function keys.receipt(writer) return prefix .. 'xq:receipt:' .. writer end
function keys.tick(schedule) return prefix .. 'xq:tick:' .. schedule end
function keys.owner(owner) return prefix .. 'xq:owner:' .. owner end
function keys.lane(lane) return prefix .. 'xq:lane:' .. lane end
function keys.lanes(queue) return prefix .. 'xq:lanes:' .. queue end
function keys.rules(queue) return prefix .. 'xq:rules:' .. queue end
function keys.starts(queue) return prefix .. 'xq:starts:' .. queue end
function keys.line(queue) return prefix .. 'xq:turns:' .. queue end
function keys.prepared(id) return prefix .. 'xq:prepared:' .. id end
function keys.outbox(outbox) return prefix .. 'xq:outbox:' .. outbox end

-- Beside a serial lock: Exq's keys for the holder that has started and for the deferred job, and exq's for a
-- holder that an exq worker has started.
function keys.serial(token)
  return keys.lock(token) .. ':started', keys.lock(token) .. ':pending', prefix .. 'xq:started:' .. token
end

-- The stored schedules' definitions, their latest ticks, and their names in order.
function keys.stored_schedules()
  return prefix .. 'xq:cron:definitions', prefix .. 'xq:cron:fired', prefix .. 'xq:cron:names'
end

-- What a job with a record has. `part` is `job`, `journal`, `events` or `checkpoint` with the record's id,
-- `children` with the name of a brood, or `jid` with a jid.
function keys.of_job(part, name) return prefix .. 'xq:' .. part .. ':' .. name end

-- The sets that routed jobs have in place of `schedule`, `retry` and `dead`, and `held`.
function keys.routed(set) return prefix .. 'xq:routed:' .. set end

-- The keys of which any one means that a queue is more than its plain list.
function keys.turns(queue)
  return prefix .. 'xq:rotation:' .. queue, prefix .. 'xq:pauses:' .. queue, prefix .. 'xq:overrides:' .. queue
end

-- The keys of a queue's partitions. `part` is a priority, `starts`, `firsts` or `sequences`.
function keys.backlog(queue)
  local names = {
    partitions = prefix .. 'xq:partitions:' .. queue,
    sizes = prefix .. 'xq:sizes:' .. queue,
    ages = prefix .. 'xq:ages:' .. queue,
    ended = prefix .. 'xq:ended:' .. queue,
  }
  names.rotation, names.pauses, names.overrides = keys.turns(queue)
  function names.part(partition, part) return prefix .. 'xq:partition:' .. queue .. ':' .. partition .. ':' .. part end
  function names.sequence(partition, name)
    return prefix .. 'xq:sequence:' .. queue .. ':' .. partition .. ':' .. name
  end
  return names
end

-- The declarations in force on a topic, which is `rules:QUEUE`, `schedule:NAME` or `retention`.
function keys.topic(topic) return prefix .. 'xq:' .. topic end

-- A batch's hash, and its sets of pending and of failed jids.
function keys.batch(id)
  local key = prefix .. 'xq:batch:' .. id
  return key, key .. ':pending', key .. ':failed'
end

-- The counters of `processed` or `failed` runs: in all, on a day and in a second.
function keys.counters(name, day, second)
  local key = prefix .. 'stat:' .. name
  return key, key .. ':' .. day, key .. '_rt:' .. second
end

-- The runs that were told to stop, and what a click on the dashboard has done.
function keys.cancels(lane) return prefix .. 'xq:cancels:' .. lane end
function keys.change(id) return prefix .. 'xq:change:' .. id end

-- The runs of each class in the `minute` or `hour` that began at a time, and the same as Sidekiq keeps them.
function keys.figures(grain, start) return prefix .. 'xq:figures:' .. grain .. ':' .. string.format('%d', start) end
function keys.sidekiq_metrics(period) return prefix .. 'j|' .. period end

-- A process's running jobs. Exq and Sidekiq 6 read the first key, later Sidekiqs the second.
function keys.busy(process) return prefix .. process .. ':workers', prefix .. process .. ':work' end

-- The keys about a process, in each spelling. Without a namespace, Exq leaves a colon before them.
function keys.process(process)
  local function under(start)
    local record = start .. process
    return {
      record = record,
      signals = record .. '-signals',
      processes = start .. 'processes',
      heartbeats = start .. 'heartbeats',
    }
  end
  return { under(prefix), prefix == '' and under(':') or nil }
end
