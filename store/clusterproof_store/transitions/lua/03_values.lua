-- Stored values and their blobs. A hash that holds values lists its `blobs`, and has a `bytes`
-- field if the values count towards an owner's quota.

-- Signals to purge_append_only_file that the append-only file contains deleted data.
local function record_deletion()
  call('HINCRBY', STORE_KEY, 'deletions', 1)
end

local function charge_quota(hash_key, owner, size)
  call('HINCRBY', hash_key, 'bytes', size)
  call('HINCRBY', build_key('bytes'), owner, size)
end

local function is_over_quota(owner, added_size)
  if owner == OPERATOR or args.max_bytes == 0 then return false end
  return (call('HGET', build_key('bytes'), owner) or 0) + added_size > args.max_bytes
end

-- Stores args.values, and charges their size to the quota of `owner` if there is one.
local function commit_values(owner)
  local hash_key, blob = args.values.hash_key, args.values.blob
  for field, index in pairs(args.values.fields) do call('HSET', hash_key, field, ARGV[index]) end
  if blob then
    call('SADD', build_key('blobs'), blob)
    local earlier_blobs = call('HGET', hash_key, 'blobs')
    call('HSET', hash_key, 'blobs', earlier_blobs and earlier_blobs .. ' ' .. blob or blob)
  end
  if owner then charge_quota(hash_key, owner, args.values.size) end
end

-- Deletes a hash with its blobs, and subtracts its size from the usage of `owner`.
local function delete_hash(hash_key, owner)
  local blobs, size = unpack(call('HMGET', hash_key, 'blobs', 'bytes'))
  for blob in split_words(blobs) do
    call('SREM', build_key('blobs'), blob)
    table.insert(unreferenced_blobs, blob)
  end
  if size and size ~= '0' and call('HINCRBY', build_key('bytes'), owner, '-' .. size) == 0 then
    call('HDEL', build_key('bytes'), owner)
  end
  call('UNLINK', hash_key)
end

local function delete_if_unreferenced(blob)
  if call('SISMEMBER', build_key('blobs'), blob) == 0 then table.insert(unreferenced_blobs, blob) end
end

function transitions.delete_unreferenced_blobs()
  -- A Redis that has lost its data references no blob. It must not cause all of them to be deleted.
  if call('HGET', STORE_KEY, 'id') ~= args.store_id then return end
  transitions.finish_blob_deletions() -- Those that are still unreferenced become pending again.
  for _, blob in ipairs(args.blobs) do delete_if_unreferenced(blob) end
end

function transitions.claim_periodic_task()
  local lock_key = build_key('done', args.task)
  return call('EXISTS', lock_key) == 0 and call('SET', lock_key, 1, 'EX', args.interval_seconds)
end

function transitions.record_purge()
  call('HSET', STORE_KEY, 'purged', args.deletion_count)
end

-- The remaining transitions implement RedisBlobs.

function transitions.write_chunk()
  local chunk, times_key = ARGV[args.chunk], build_key('blob-times')
  if call('HGET', STORE_KEY, 'blobs') == 'outside' then return reject('blobs_external') end
  if args.index > 0 and call('HEXISTS', times_key, args.blob) == 0 then return reject('blob_expired') end
  if not has_free_memory(#chunk, args.purpose) then return reject('redis_full') end
  call('SET', build_key('blob', args.blob, args.index), chunk)
  call('HSET', times_key, args.blob, timestamp)
end

function transitions.delete_chunks()
  local index = 0
  while call('DEL', build_key('blob', args.blob, index)) == 1 do index = index + 1 end
  call('HDEL', build_key('blob-times'), args.blob)
  record_deletion()
end
