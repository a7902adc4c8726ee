-- Submitting a job or a batch atomically, and reading a batch's progress.

local function add_record(work_type, fields)
  local record_key = build_key(work_type, fields.id)
  set_fields(record_key, fields)
  set_fields(record_key, {format = args.format, owner = args.owner, status = 'queued', created_at = timestamp})
  log_event(work_type .. '_accepted', work_type, fields.id)
end

local function add_job(job)
  add_record('job', job)
  local sequence_number = increment_sequence()
  for index_key in split_words(job.indexes) do call('ZADD', index_key, sequence_number, job.id) end
  for file_id in split_words(job.files) do retain_file(file_id) end
  charge_quota(build_key('job', job.id), args.owner, #job.request)
  call('INCR', build_key('unfinished'))
  call('SADD', build_key('unfinished', args.owner), job.id)
  if not job.batch then return enqueue_step(job.id, '0') end
  call('RPUSH', build_key('batch', job.batch, 'held'), job.id)
  batches_to_dispatch[job.batch] = true
end

-- Returns the code and the details of the first reason to reject the submission, if there is one.
local function find_rejection(owner)
  if call('SISMEMBER', build_key('revoked'), owner) == 1 then return 'revoked' end
  for _, job in ipairs(args.jobs) do
    for file_id in split_words(job.files) do
      local is_shared = call('HEXISTS', build_key('file', file_id), 'shared') == 1
      if not is_file_available(file_id, is_shared) then return 'unknown_file', file_id end
    end
    if job.unknown_label then return 'unknown_source', job.unknown_category, job.unknown_label end
  end
  local job_count = #args.jobs + (call('GET', build_key('unfinished')) or 0)
  local owner_job_count = #args.jobs + call('SCARD', build_key('unfinished', owner))
  if job_count > args.max_jobs then return 'queue_full', args.max_jobs end
  if owner_job_count > args.max_owner_jobs then return 'owner_queue_full', args.max_owner_jobs end
  if is_over_quota(owner, #ARGV[2]) then return 'over_quota', args.max_bytes end
  local storage_error = args.disk_error or get_pause_cause(owner)
  if storage_error then return 'storage_error', storage_error end
  if not has_free_memory(#ARGV[2], 'new') then return 'redis_full' end
end

function transitions.submit_work()
  local work_type, id = args.batch and 'batch' or 'job', (args.batch or args.jobs[1]).id
  -- The record exists if the client resends this call after a lost reply.
  local created_at = call('HGET', build_key(work_type, id), 'created_at')
  if created_at then return {id, created_at} end
  -- A repeated request succeeds even when new work would be rejected.
  local earlier_id = find_earlier_id()
  if earlier_id then return {earlier_id, false} end
  local reason = {find_rejection(args.owner)}
  if #reason > 0 then return reject(unpack(reason)) end

  if args.batch then add_record('batch', args.batch) end
  for _, job in ipairs(args.jobs) do add_job(job) end
  record_idempotency_key(work_type, id)
  return {id, timestamp}
end

function transitions.read_batch()
  local active_jobs = {}
  for _, job_id in ipairs(call('SMEMBERS', build_key('batch', args.id, 'active'))) do
    table.insert(active_jobs, call('HMGET', build_key('job', job_id), 'status', 'progress'))
  end
  return {call('HGETALL', build_key('batch', args.id)), active_jobs}
end
