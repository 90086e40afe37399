-- Each script is joined from the libraries that it needs and its own file, so a local of a library is
-- in scope in the files that follow it.
std = 'lua51'
read_globals = { 'redis', 'cjson', 'cmsgpack', 'KEYS', 'ARGV' }

globals = { 'withdrawals' }

for name in ([[
  keys now now_text after next_arg next_number next_range has_args args_read UNPACK_STEP call_on error_of must
  PAGE_JOBS PAGE_BYTES stored_format obstacle_to_routes raise_format problem_of
  on_demand place place_all take take_plain removals
  read_effects apply_effects read_fate read_slot_fates set_of apply apply_to_slots conclude_fates
  receipt_key earlier_reply with_receipt expect read_jobs store_jobs
  take_lock release_lock lock_millis mark_started take_or_defer pass_lock read_backup
  take_or_replace successor_of start_successor withdraw_waiting requeue deliver NEVER
  hold_outbox note_prepared read_guard
  expire_index note_member conclude_batch conclude_changed_batches
  keeps_dead_jobs batch_kept_for trim_dead
  read_overdraft overdraw repay repay_slots
  lane_size close_lane describe_owners overdue_owners set_declared leave_signal
  ration account refund_start read_tally count_runs
  parse_route route_of new_stamp backlog_of save_backlogs nudge take_turns wake_partitions expect_route end_routed_run
  join_sequence shorten_sequence pass_on leave_sequence
  limits_of allowance no_limits add_rule count_starts room_in_rate note_starts count_running LONGEST_HOLD
  find_record is_jid_taken create_record read_record has_room_for append locate woken wake child_entry parent_of
  brood_of finish store_ending withdraw mark_cancelled cancel continue_withdrawals
  conclude restart close_record steer note_move read_notes write_notes answer_notes cancelled_batches
  read_items check_items store_items abridge add_figures
  shelf_of shelves_of count_until read_shelves shelves_until read_place count_of measure
]]):gmatch('%S+') do
  read_globals[#read_globals + 1] = name
end

files['**/*.lib.lua'] = { ignore = { '211', '241' } }
