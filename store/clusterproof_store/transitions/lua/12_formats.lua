-- Opening the store, and migrating it from format 1, which had no `store` hash.

function transitions.get_store_id()
  call('HSETNX', STORE_KEY, 'id', args.default)
  return call('HGET', STORE_KEY, 'id')
end

function transitions.open_store()
  if call('HSETNX', STORE_KEY, 'format', 1) == 1 then
    -- Format 1 numbered each owner's jobs separately. New numbers must exceed all of those.
    local counts_key = build_key('job-counts')
    for _, count in ipairs(call('HVALS', counts_key)) do call('HINCRBY', STORE_KEY, 'numbered', count) end
    call('UNLINK', counts_key, build_key('last-taken'), build_key('queue', 'jobs'), build_key('queue', 'shards'))
  end
  return {call('HGET', STORE_KEY, 'format'), call('HGET', STORE_KEY, 'blobs') == 'outside' and 1 or 0}
end

function transitions.mark_blobs_external()
  call('HSET', STORE_KEY, 'blobs', 'outside')
end

-- Sets a record's format to 2 and returns its owner. Returns false if it is not at format 1.
local function begin_upgrade(record_key)
  if call('HGET', record_key, 'format') ~= '1' then return false end
  call('HSET', record_key, 'format', 2)
  return call('HGET', record_key, 'owner')
end

function transitions.upgrade_file()
  local file_key = build_key('file', args.id)
  local owner, chunk_index = begin_upgrade(file_key), 0
  if not owner then return end
  while call('HDEL', file_key, 'data/' .. chunk_index) == 1 do chunk_index = chunk_index + 1 end
  commit_values(owner)
  if call('HEXISTS', file_key, 'deleted') == 1 then return end
  call('ZADD', build_key('files', owner), increment_sequence(), args.id)
end

function transitions.upgrade_job()
  local job_id, record_key = args.id, build_key('job', args.id)
  local owner = begin_upgrade(record_key)
  if not owner then return end
  delete_steps(job_id)
  call('UNLINK', build_key('job', job_id, 'artifacts'))
  if args.values.size > 0 then commit_values(owner) end
  charge_quota(record_key, owner, call('HSTRLEN', record_key, 'request'))
  call('HSET', record_key, 'indexes', call('HGET', record_key, 'indexes') .. ' ' .. build_key('all-jobs'))
  call('ZADD', build_key('all-jobs'), increment_sequence(), job_id)

  -- A stored stage names the classes of the release that wrote it, so an unfinished job restarts.
  local status, batch_id = unpack(call('HMGET', record_key, 'status', 'batch'))
  if status ~= 'queued' and status ~= 'running' then return end
  call('HSET', record_key, 'round', 0, 'seconds_run', 0)
  call('SADD', build_key('unfinished', owner), job_id)
  local is_held = batch_id and call('SISMEMBER', build_key('batch', batch_id, 'active'), job_id) == 0
  if not is_held then enqueue_step(job_id, '0') end
end

function transitions.finish_upgrade()
  call('HSET', STORE_KEY, 'format', args.format)
  record_deletion()
end
