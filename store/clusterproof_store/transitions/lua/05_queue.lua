-- Scheduling. A step waits in its owner's backlog, and at most MAX_SENT_PER_OWNER steps of an owner
-- are in each Celery queue, which shares the workers fairly between owners. Shards and the jobs of
-- a batch enter the backlog a few at a time, so they do not starve the same owner's small jobs.
-- steps.py describes the step names. An entry of a queue or of `leases` is "JOB_ID/STEP".

-- A job's `steps` hash maps each unfinished step to its lease token, or to UNCLAIMED.
local UNCLAIMED = ''
local QUEUES = {'jobs', 'shards'}
local HEARTBEAT_TIMEOUT_SECONDS = 10
local MAX_SENT_PER_OWNER = 2
local BATCH_JOBS_PER_PROCESS = 2

-- dispatch_waiting_work handles these once, at the end of the call. Otherwise canceling many jobs
-- would send each of them to Celery just before it is canceled.
local owners_to_dispatch, batches_to_dispatch = {}, {}

-- Returns a step's entry, the queue that it belongs in, and its owner.
local function get_step_routing(job_id, step)
  local is_shard = string.match(step, '^%d+%.%d+$')
  return job_id .. '/' .. step, is_shard and 'shards' or 'jobs', get_owner('job', job_id)
end

-- Returns the job ID and the step of an entry.
local function parse_entry(entry)
  return string.match(entry, '(.+)/(.+)')
end

local function send_step(job_id, step)
  local entry, queue, owner = get_step_routing(job_id, step)
  call('HSET', build_key('job', job_id, 'steps'), step, UNCLAIMED)
  call('ZREM', build_key('leases'), entry)
  call('SADD', build_key('sent', queue, owner), entry)
  call('ZADD', build_key('waiting', queue), timestamp, entry)
  table.insert(messages, {queue, job_id, step})
end

local function dequeue_step(job_id, step)
  local entry, queue, owner = get_step_routing(job_id, step)
  call('ZREM', build_key('backlog', queue, owner), entry)
  call('SREM', build_key('sent', queue, owner), entry)
  call('ZREM', build_key('waiting', queue), entry)
  call('ZREM', build_key('leases'), entry)
  owners_to_dispatch[owner] = true
end

local function enqueue_step(job_id, step)
  local entry, queue, owner = get_step_routing(job_id, step)
  dequeue_step(job_id, step)
  call('HSET', build_key('job', job_id, 'steps'), step, UNCLAIMED)
  call('ZADD', build_key('backlog', queue, owner), increment_sequence(), entry)
end

local function remove_step(job_id, step)
  call('HDEL', build_key('job', job_id, 'steps'), step)
  dequeue_step(job_id, step)
end

local function enqueue_next_shard(job_id)
  local job_key = build_key('job', job_id)
  local stage, shard, shard_count = unpack(call('HMGET', job_key, 'round', 'next_shard', 'shards'))
  if tonumber(shard) >= tonumber(shard_count) then return end
  call('HINCRBY', job_key, 'next_shard', 1)
  enqueue_step(job_id, stage .. '.' .. shard)
end

-- Requeues a step and sends no more steps of its owner until resume_owner. `size` is the number of
-- bytes that could not be stored, or nil if the owner is over its quota. `retry_at` is the earliest
-- time of the resumption, if there is one.
local function pause_owner(job_id, step, cause, size, retry_at)
  local pause = cjson.encode({cause = cause, size = size, retry_at = retry_at})
  call('HSET', build_key('paused'), get_owner('job', job_id), pause)
  enqueue_step(job_id, step)
  log_event('step_waiting', 'job', job_id)
end

local function get_pause_cause(owner)
  local pause = call('HGET', build_key('paused'), owner)
  return pause and cjson.decode(pause).cause
end

local function resume_owner(owner)
  call('HDEL', build_key('paused'), owner)
  owners_to_dispatch[owner] = true
end

function transitions.resume_owner()
  if not is_over_quota(args.owner, 0) then resume_owner(args.owner) end
end

function transitions.list_ready_workers()
  return call('ZRANGEBYSCORE', build_key('workers'), now - HEARTBEAT_TIMEOUT_SECONDS, '+inf')
end

function transitions.count_ready_processes()
  local process_count = 0
  for _, worker in ipairs(transitions.list_ready_workers()) do
    process_count = process_count + call('HGET', build_key('processes'), worker)
  end
  return process_count
end

function transitions.record_heartbeat()
  for _, stale_worker in ipairs(call('ZRANGEBYSCORE', build_key('workers'), '-inf', now - 3600)) do
    call('ZREM', build_key('workers'), stale_worker)
    call('HDEL', build_key('processes'), stale_worker)
  end
  call('ZADD', build_key('workers'), timestamp, args.worker)
  call('HSET', build_key('processes'), args.worker, args.process_count)
end

-- Moves held jobs of a batch to their owner's backlog.
local function activate_batch_jobs(batch_id)
  local active_key = build_key('batch', batch_id, 'active')
  local max_active = BATCH_JOBS_PER_PROCESS * math.max(transitions.count_ready_processes(), 1)
  while call('SCARD', active_key) < max_active do
    local job_id = call('LPOP', build_key('batch', batch_id, 'held'))
    if not job_id then return end
    call('SADD', active_key, job_id)
    enqueue_step(job_id, '0')
  end
end

-- Moves steps from an owner's backlog to Celery.
local function send_backlog(queue, owner)
  while call('SCARD', build_key('sent', queue, owner)) < MAX_SENT_PER_OWNER do
    local entry = call('ZPOPMIN', build_key('backlog', queue, owner))[1]
    if not entry then return end
    send_step(parse_entry(entry))
  end
end

local function dispatch_waiting_work()
  for batch_id in pairs(batches_to_dispatch) do activate_batch_jobs(batch_id) end
  for owner in pairs(owners_to_dispatch) do
    if not get_pause_cause(owner) then
      for _, queue in ipairs(QUEUES) do send_backlog(queue, owner) end
    end
  end
end
