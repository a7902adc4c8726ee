-- Uploaded files. `holders` is a reference count: a deleted file remains in storage until the last
-- job that uses it ends.

local function is_file_available(id, is_shared)
  local is_deleted = call('HEXISTS', build_key('file', id), 'deleted') == 1
  return (is_shared or is_accessible('file', id)) and not is_deleted
end

local function retain_file(id)
  call('HINCRBY', build_key('file', id), 'holders', 1)
  call('ZREM', build_key('idle', 'file'), id)
end

local function release_file(id)
  if call('HINCRBY', build_key('file', id), 'holders', -1) > 0 then return end
  if call('HEXISTS', build_key('file', id), 'deleted') == 1 then
    delete_hash(build_key('file', id), get_owner('file', id))
    record_deletion()
  else
    call('ZADD', build_key('idle', 'file'), timestamp, id)
  end
end

local function delete_file(id)
  local owner, idempotency = unpack(call('HMGET', build_key('file', id), 'owner', 'idempotency'))
  if idempotency then call('UNLINK', idempotency) end
  call('ZREM', build_key('files', owner), id)
  -- The release removes the file at once, unless a job also references it.
  retain_file(id)
  call('HSET', build_key('file', id), 'deleted', 1)
  release_file(id)
end

-- Stores args.record and args.values as a file. Returns the file's ID, and true if it is new.
local function add_file(conflict_description)
  local id, owner = args.record.id, args.record.owner
  -- The record exists if the client resends this call after a lost reply.
  local existing_id = get_owner('file', id) and id or find_earlier_id(conflict_description)
  if existing_id then return existing_id end
  -- A repeated upload carries no blob, and its original may have been deleted in the meantime.
  if not args.values.blob then return reject('original_deleted') end
  if is_over_quota(owner, args.values.size) then return reject('over_quota', args.max_bytes) end
  set_fields(build_key('file', id), args.record)
  call('HSET', build_key('file', id), 'format', args.format, 'created_at', timestamp)
  commit_values(owner)
  record_idempotency_key('file', id)
  return id, true
end

function transitions.finish_upload()
  local id, is_new = add_file()
  if not is_new then return id end
  call('ZADD', build_key('files', args.record.owner), increment_sequence(), id)
  call('ZADD', build_key('idle', 'file'), timestamp, id)
  return id
end

function transitions.delete_file()
  if not is_file_available(args.file_id) then return false end
  delete_file(args.file_id)
  return true
end
