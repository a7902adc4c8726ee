-- Saved classifiers and gene set collections, by category, owner, name and version. Each version
-- is a file that is in no file index and holds one reference to itself until it is deleted.

local function build_catalog_keys(owner)
  local category = args.category
  return build_key(category .. '-versions', owner), build_key('deleted-' .. category .. 's', owner)
end

local function hash_name(owner, name)
  return redis.sha1hex(owner .. '/' .. name)
end

-- Removes a name that has no versions left. Its counter moves to a digest of the name, so that a
-- caller's NAME@VERSION never refers to other content.
local function remove_name_if_unused(owner, name)
  local counters_key, deleted_key = build_catalog_keys(owner)
  local version = call('HGET', counters_key, name)
  if not version or call('EXISTS', build_key(args.category, owner, name)) == 1 then return end
  call('HSET', deleted_key, hash_name(owner, name), version)
  call('HDEL', counters_key, name)
  record_deletion()
end

function transitions.hash_deleted_names()
  local counters_key = build_catalog_keys(args.owner)
  for _, name in ipairs(call('HKEYS', counters_key)) do remove_name_if_unused(args.owner, name) end
end

function transitions.save_version()
  local id, is_new = add_file('another ' .. args.category)
  if not is_new then return id end
  local owner, name = args.record.owner, args.record.name
  local counters_key, deleted_key = build_catalog_keys(owner)
  local increment = 1 + (call('HGET', deleted_key, hash_name(owner, name)) or 0)
  call('HDEL', deleted_key, hash_name(owner, name))
  local version = call('HINCRBY', counters_key, name, increment)
  call('HSET', build_key('file', id), 'version', version)
  retain_file(id)
  call('ZADD', build_key(args.category, owner, name), version, id)
  return id
end

function transitions.delete_versions()
  local versions_key = build_key(args.category, args.owner, args.name)
  local file_ids = call('ZRANGEBYSCORE', versions_key, args.version or '-inf', args.version or '+inf')
  for _, file_id in ipairs(file_ids) do
    call('ZREM', versions_key, file_id)
    delete_file(file_id)
    release_file(file_id)
  end
  remove_name_if_unused(args.owner, args.name)
  return #file_ids
end
