-- The entry point: runs the transition that ARGV[1] names.

local function run_transition(name)
  local stored_format = tonumber(call('HGET', STORE_KEY, 'format')) or 0
  if stored_format > args.format then return reject('newer_format', stored_format) end
  if transitions[name] then return transitions[name]() end
  if call('HGET', steps_key, args.step) ~= args.token then return reject('lease_lost') end
  if args.values then
    if not has_free_memory(args.values.inline_size, args.values.purpose) then return reject('redis_full') end
    -- Only artifacts count towards the quota: a job paused for its stages could never free them.
    local is_artifact = args.values.hash_key == build_key('job', args.job_id, 'artifacts')
    commit_values(is_artifact and get_owner('job', args.job_id))
    if args.values.blob then call('UNLINK', build_key('pause-count', get_owner('job', args.job_id))) end
  end
  leased[name]()
end

local result = run_transition(ARGV[1]) or false
dispatch_waiting_work()
-- Only the script can tell whether the new blob is referenced: this call may be the retry of one
-- that committed it. A newer format may track references differently, so nothing is deleted then.
if args.values and args.values.blob and rejection[1] ~= 'newer_format' then
  delete_if_unreferenced(args.values.blob)
end
record_pending_deletions()
return {messages, events, unreferenced_blobs, rejection, result}
