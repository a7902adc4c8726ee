-- Ending, canceling and deleting jobs and batches.

local function set_final_status(work_type, id, status)
  local record_key = build_key(work_type, id)
  call('HSET', record_key, 'status', status, 'finished_at', timestamp)
  call('ZADD', build_key('idle', work_type), timestamp, id)
  if call('HEXISTS', record_key, 'webhook') == 1 then schedule_webhook(work_type .. ':' .. id, 0) end
  publish_completion(id)
  log_event(work_type .. '_' .. status, work_type, id)
end

-- Counts an ended job in its batch, and ends the batch if that was its last unfinished job.
local function update_batch(batch_id, job_id, status)
  local batch_key = build_key('batch', batch_id)
  if call('SREM', build_key('batch', batch_id, 'active'), job_id) == 0 then
    call('LREM', build_key('batch', batch_id, 'held'), 1, job_id)
  end
  call('HINCRBY', batch_key, status, 1)
  batches_to_dispatch[batch_id] = true
  if call('HINCRBY', batch_key, 'unfinished', -1) > 0 then return end
  local failed, canceled = unpack(call('HMGET', batch_key, 'failed', 'canceled'))
  set_final_status('batch', batch_id, failed and 'failed' or canceled and 'canceled' or 'succeeded')
end

-- Deletes a job's steps, attempt counts, stored stages and shard results.
local function delete_steps(job_id)
  for _, step in ipairs(call('HKEYS', build_key('job', job_id, 'steps'))) do remove_step(job_id, step) end
  call('UNLINK', build_key('job', job_id, 'tries'))
  local stage = call('HGET', build_key('job', job_id), 'round')
  for _, suffix in ipairs({stage, stage + 1, 'fields'}) do
    delete_hash(build_key('job', job_id, 'round', suffix))
  end
end

local function end_job(job_id, final_status)
  local job_key = build_key('job', job_id)
  local status, owner, file_ids, batch_id = unpack(call('HMGET', job_key, 'status', 'owner', 'files', 'batch'))
  if status ~= 'queued' and status ~= 'running' then return end
  delete_steps(job_id)
  -- This job may be the one whose failed write paused its owner.
  if final_status == 'canceled' then resume_owner(owner) end
  call('SREM', build_key('unfinished', owner), job_id)
  for file_id in split_words(file_ids) do release_file(file_id) end
  call('HDEL', job_key, 'stage')
  call('DECR', build_key('unfinished'))
  set_final_status('job', job_id, final_status)
  if batch_id then update_batch(batch_id, job_id, final_status) end
end

local function fail_job(job_id, error_type, detail)
  call('HSET', build_key('job', job_id), 'error', cjson.encode({type = error_type, detail = detail}))
  end_job(job_id, 'failed')
end

local function list_job_ids(work_type, id)
  return work_type == 'job' and {id} or call('ZRANGE', build_key('batch', id, 'jobs'), 0, -1)
end

-- Deletes the record of an ended job or batch, with its artifacts and its index entries.
local function delete_record(work_type, id)
  local record_key = build_key(work_type, id)
  local owner, indexes, idempotency = unpack(call('HMGET', record_key, 'owner', 'indexes', 'idempotency'))
  if not owner then return end
  for index_key in split_words(indexes) do call('ZREM', index_key, id) end
  if idempotency then call('UNLINK', idempotency) end
  call('ZREM', build_key('idle', work_type), id)
  call('ZREM', build_key('webhooks'), work_type .. ':' .. id)
  if work_type == 'job' then
    -- A render step of this job may be the one whose failed write paused its owner.
    if call('EXISTS', build_key('job', id, 'steps')) == 1 then resume_owner(owner) end
    delete_steps(id)
    delete_hash(build_key('job', id, 'artifacts'), owner)
  end
  delete_hash(record_key, owner)
  record_deletion()
end

function transitions.cancel_work()
  if not is_accessible(args.work_type, args.id) then return false end
  -- Deleting the list first spares update_batch a linear search of it for each job.
  if args.work_type == 'batch' then call('UNLINK', build_key('batch', args.id, 'held')) end
  for _, job_id in ipairs(list_job_ids(args.work_type, args.id)) do end_job(job_id, 'canceled') end
  return true
end

function transitions.delete_work()
  if not transitions.cancel_work() then return false end
  for _, job_id in ipairs(list_job_ids(args.work_type, args.id)) do delete_record('job', job_id) end
  delete_record(args.work_type, args.id)
  return true
end

-- True if the owner may not know yet that the record has ended: its webhook is undelivered, or its
-- batch is unfinished or has an undelivered webhook.
local function is_awaited(record_type, id)
  if call('ZSCORE', build_key('webhooks'), record_type .. ':' .. id) then return true end
  local batch_id = call('HGET', build_key(record_type, id), 'batch')
  if not batch_id then return false end
  return call('EXISTS', build_key('batch', batch_id, 'active')) == 1 or is_awaited('batch', batch_id)
end

function transitions.prune_page()
  local record_type, deleted_count = args.record_type, 0
  local cutoff = string.format('%.6f', now - args.idle_seconds)
  local ids = call('ZRANGEBYSCORE', build_key('idle', record_type), '-inf', cutoff, 'LIMIT', unpack(args.page))
  for _, id in ipairs(ids) do
    local key_name = parse_key_name(get_owner(record_type, id))
    local is_selected = is_accessible(record_type, id) and key_name == (args.key_name or key_name)
    if is_selected and (args.force or not is_awaited(record_type, id)) then
      if record_type == 'file' then delete_file(id) else delete_record(record_type, id) end
      deleted_count = deleted_count + 1
    end
  end
  return {deleted_count, #ids - deleted_count}
end
