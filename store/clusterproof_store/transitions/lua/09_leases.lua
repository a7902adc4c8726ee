-- Running a step under a lease, and recovering steps whose message or worker was lost.

local LEASE_SECONDS = 10
local RENEWAL_INTERVAL_SECONDS = 2
local MAX_ATTEMPTS = 3
local MAX_QUEUED_SHARDS = 2
-- A longer gap between two recovery passes means an outage or time in the queue, and neither counts
-- towards a job's time limit.
local MAX_CHARGE_SECONDS = 3
-- Consecutive pauses of an owner last at least 0, 1, 3, 7... seconds, up to this limit.
local MAX_BACKOFF_SECONDS = 60
local PAUSE_COUNT_TTL_SECONDS = 86400

-- For the transitions that act on one step, args.step of args.job_id.
local job_key = args.job_id and build_key('job', args.job_id)
local steps_key = args.job_id and build_key('job', args.job_id, 'steps')
local attempts_key = args.job_id and build_key('job', args.job_id, 'tries')

local function has_succeeded(job_id)
  return call('HGET', build_key('job', job_id), 'status') == 'succeeded'
end

-- Removes a render step and records its outcome in the job's field STEP or STEP:error.
local function end_rendering(field, outcome)
  remove_step(args.job_id, args.step)
  call('HDEL', attempts_key, args.step)
  call('HSET', job_key, field, outcome)
  publish_completion(args.job_id)
end

-- The failure of a render step does not change the status of its job, which has succeeded.
local function fail_step(error_type, detail)
  if has_succeeded(args.job_id) then return end_rendering(args.step .. ':error', detail) end
  fail_job(args.job_id, error_type, detail)
end

function transitions.request_rendering()
  local is_done, detail = unpack(call('HMGET', job_key, args.step, args.step .. ':error'))
  if is_done then return {'done', ''} end
  if detail then
    call('HDEL', job_key, args.step .. ':error') -- The next request retries the step.
    return {'failed', detail}
  end
  if not has_succeeded(args.job_id) then return {'pending', ''} end
  local pause_cause = get_pause_cause(get_owner('job', args.job_id))
  if pause_cause then return {'paused', pause_cause} end
  if call('HEXISTS', steps_key, args.step) == 1 then return {'pending', ''} end
  if not has_free_memory(0, 'new') then return {'redis_full', ''} end
  enqueue_step(args.job_id, args.step)
  return {'pending', ''}
end

function leased.finish_rendering()
  end_rendering(args.step, 'done')
end

function leased.requeue_rendering()
  call('HDEL', attempts_key, args.step)
  enqueue_step(args.job_id, args.step)
end

function transitions.claim_step()
  local job_id, step = args.job_id, args.step
  if call('HGET', steps_key, step) ~= UNCLAIMED then return false end
  local entry, queue, owner = get_step_routing(job_id, step)
  -- A revocation may have been interrupted before it had canceled all of the owner's jobs.
  if not has_succeeded(job_id) and call('SISMEMBER', build_key('revoked'), owner) == 1 then
    return end_job(job_id, 'canceled')
  end
  if (step == '0' or has_succeeded(job_id)) and is_over_quota(owner, 0) then
    return pause_owner(job_id, step, args.quota_message)
  end
  if call('HINCRBY', attempts_key, step, 1) > MAX_ATTEMPTS then
    return fail_step('worker_lost', 'the worker process was lost ' .. MAX_ATTEMPTS ..
      ' times in the same step; the job may need more memory than a worker has')
  end
  local sent_at = call('ZSCORE', build_key('waiting', queue), entry)
  if sent_at then call('HSET', build_key('last-taken'), queue, sent_at) end
  dequeue_step(job_id, step)
  call('HSET', steps_key, step, args.token)
  call('ZADD', build_key('leases'), now + LEASE_SECONDS, entry)
  if queue == 'shards' then enqueue_next_shard(job_id) end
  if step == '0' then
    call('HSET', job_key, 'status', 'running', 'stage', 'preparing', 'charged_at', timestamp)
    call('HSETNX', job_key, 'started_at', timestamp)
    local batch_id = call('HGET', job_key, 'batch')
    if batch_id then call('HSET', build_key('batch', batch_id), 'status', 'running') end
  end
  return true
end

local function resend_step(job_id, step)
  send_step(job_id, step)
  log_event('step_resent', 'job', job_id)
end

-- Resends the entries of a sorted set whose score is at most `max_score`.
local function resend_entries(set_key, max_score)
  local entries = call('ZRANGEBYSCORE', set_key, '-inf', max_score)
  for _, entry in ipairs(entries) do resend_step(parse_entry(entry)) end
end

-- Adds the time since the last charge to a job's run time, and fails the job above its time limit.
local function accumulate_run_time(job_id)
  local record_key = build_key('job', job_id)
  local charged_at, time_limit = unpack(call('HMGET', record_key, 'charged_at', 'time_limit'))
  local seconds = args.is_blob_outage and 0 or math.max(math.min(timestamp - charged_at, MAX_CHARGE_SECONDS), 0)
  call('HSET', record_key, 'charged_at', timestamp)
  if tonumber(call('HINCRBYFLOAT', record_key, 'seconds_run', seconds)) > tonumber(time_limit) then
    fail_job(job_id, 'time_limit', 'the job exceeded its time limit, ' .. time_limit .. ' s')
  end
end

function transitions.recover_steps()
  for _, queue in ipairs(QUEUES) do
    -- A queue is FIFO, so the message of a step sent before the last claimed one has been lost.
    local sent_before = now - LEASE_SECONDS
    if call('LLEN', build_key('queue', queue)) > 0 then
      sent_before = math.min(sent_before, tonumber(call('HGET', build_key('last-taken'), queue) or 0))
    end
    resend_entries(build_key('waiting', queue), string.format('(%.6f', sent_before))
  end
  resend_entries(build_key('leases'), timestamp)
  local running_jobs, leased_entries = {}, call('ZRANGE', build_key('leases'), 0, -1)
  for _, entry in ipairs(leased_entries) do running_jobs[parse_entry(entry)] = true end
  for job_id in pairs(running_jobs) do
    if not has_succeeded(job_id) then accumulate_run_time(job_id) end
  end
end

-- Workers call this often to detect cancellation. It writes rarely, because a write costs an fsync.
function leased.renew_lease()
  local entry = get_step_routing(args.job_id, args.step)
  if call('ZSCORE', build_key('leases'), entry) - now < LEASE_SECONDS - RENEWAL_INTERVAL_SECONDS then
    call('ZADD', build_key('leases'), now + LEASE_SECONDS, entry)
  end
end

function leased.abandon_step()
  resend_step(args.job_id, args.step)
end

function leased.release_step()
  call('HINCRBY', attempts_key, args.step, -1)
  resend_step(args.job_id, args.step)
end

function leased.pause_for_storage()
  call('HINCRBY', attempts_key, args.step, -1)
  -- The step will run again, so this attempt does not count towards the job's time limit.
  local seconds_run = call('HGET', job_key, 'seconds_run') or 0
  call('HSET', job_key, 'seconds_run', math.max(seconds_run - args.elapsed_seconds, 0))
  local owner = get_owner('job', args.job_id)
  local count_key = build_key('pause-count', owner)
  local is_counted = get_pause_cause(owner) and call('GET', count_key)
  local pause_count = is_counted or call('INCR', count_key)
  call('EXPIRE', count_key, PAUSE_COUNT_TTL_SECONDS)
  local backoff_seconds = math.min(2 ^ (pause_count - 1) - 1, MAX_BACKOFF_SECONDS)
  pause_owner(args.job_id, args.step, args.cause, args.size, backoff_seconds > 0 and now + backoff_seconds or nil)
end

function leased.report_progress()
  local progress = math.max(args.progress, tonumber(call('HGET', job_key, 'progress')))
  call('HSET', job_key, 'stage', args.stage, 'progress', progress)
end

function leased.start_shards()
  leased.report_progress()
  remove_step(args.job_id, args.step)
  delete_hash(build_key('job', args.job_id, 'round', args.step))
  call('HINCRBY', job_key, 'round', 1)
  call('HSET', job_key, 'progress_per_shard', args.shard_progress, 'shards', args.shard_count, 'next_shard', 0)
  for _ = 1, MAX_QUEUED_SHARDS do enqueue_next_shard(args.job_id) end
end

function leased.finish_shard()
  remove_step(args.job_id, args.step)
  call('HINCRBYFLOAT', job_key, 'progress', call('HGET', job_key, 'progress_per_shard'))
  if call('HLEN', steps_key) == 0 then enqueue_step(args.job_id, call('HGET', job_key, 'round')) end
end

function leased.finish_job()
  call('HSET', job_key, 'progress', 1, 'artifacts', cjson.encode(args.artifacts))
  end_job(args.job_id, 'succeeded')
end

function leased.fail_step()
  fail_step(args.error_type, args.detail)
end
