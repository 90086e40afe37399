-- Notes that a job is about to run, if it still holds its lock.
--
-- ARGV: token, jid, whether the lock is serial

local note = ARGV[3] == '1' and mark_started or release_lock
note(next_arg(), next_arg())
