-- API keys and browser sessions, which are stored only as digests, and webhook signing secrets.

local function store_digest(owner)
  call('HSET', build_key('key', args.name), 'digest', args.digest, 'created_at', args.created_at)
  call('HSET', build_key('key-names'), args.digest, owner)
  return true
end

-- Invalidates the API key args.name, and the webhook secret, which anyone with that key could read.
-- Returns its owner, if the key exists.
local function remove_digest()
  local digest = call('HGET', build_key('key', args.name), 'digest')
  local owner = digest and call('HGET', build_key('key-names'), digest)
  if not owner then return end
  call('HDEL', build_key('key-names'), digest)
  call('HDEL', build_key('webhook-secrets'), owner)
  return owner
end

-- Returns the name and the digest of an owner's API key, if it has one. A key that took the owner
-- over by its ID is named after that ID; see format_owner_id in names.py.
local function find_key(owner)
  for _, name in ipairs({parse_key_name(owner), owner, owner .. '~0'}) do
    local digest = call('HGET', build_key('key', name), 'digest')
    if digest and call('HGET', build_key('key-names'), digest) == owner then return name, digest end
  end
end

function transitions.get_key_digest()
  local _, digest = find_key(args.owner)
  return digest or ''
end

function transitions.create_key()
  local digest = call('HGET', build_key('key', args.name), 'digest')
  if digest then return digest == args.digest end
  if find_key(args.owner) then return false end
  call('SREM', build_key('revoked'), args.owner)
  return store_digest(args.owner)
end

function transitions.rotate_key()
  local owner = remove_digest()
  return owner and store_digest(owner)
end

function transitions.list_keys()
  local api_keys = {}
  for _, owner in ipairs(call('HVALS', build_key('key-names'))) do
    local name = find_key(owner)
    table.insert(api_keys, {name, call('HGET', build_key('key', name), 'created_at')})
  end
  return api_keys
end

function transitions.revoke_key()
  local owner = remove_digest()
  if not owner then return end
  call('UNLINK', build_key('key', args.name))
  call('SADD', build_key('revoked'), owner)
  -- An owner without data is skipped, so a key created by mistake does not hide its predecessor.
  local has_data = call('HEXISTS', build_key('bytes'), owner) == 1
  if has_data then call('HSET', build_key('last-owners'), parse_key_name(owner), owner) end
  return owner
end

-- The owner stays in `revoked`, which rejects a submission that was authenticated earlier.
function transitions.delete_owner()
  if find_key(args.owner) then return end
  call('SADD', build_key('revoked'), args.owner)
  call('HDEL', build_key('webhook-secrets'), args.owner)
  call('HDEL', build_key('paused'), args.owner)
  call('UNLINK', build_key('deleted-classifiers', args.owner), build_key('deleted-collections', args.owner))
end

function transitions.get_operator_salt()
  call('HSETNX', STORE_KEY, 'operator_salt', args.default)
  return call('HGET', STORE_KEY, 'operator_salt')
end

function transitions.register_operator_key()
  local digest = call('HGET', STORE_KEY, 'operator_key')
  if digest == args.digest then return end
  if digest then call('HDEL', build_key('webhook-secrets'), OPERATOR) end
  call('HSET', STORE_KEY, 'operator_key', args.digest)
end

function transitions.cancel_unfinished_jobs()
  local job_ids = call('SRANDMEMBER', build_key('unfinished', args.owner), args.limit)
  for _, job_id in ipairs(job_ids) do end_job(job_id, 'canceled') end
  return #job_ids
end

function transitions.get_webhook_secret()
  call('HSETNX', build_key('webhook-secrets'), args.owner, args.default)
  return call('HGET', build_key('webhook-secrets'), args.owner)
end

-- There is no memory check, because users must be able to sign in to free a full service.
function transitions.create_session()
  local session_key, index_key = build_key('session', args.digest), build_key('sessions', args.owner)
  call('HSET', session_key, 'owner', args.owner, 'proof', args.proof)
  if call('LPUSH', index_key, args.digest) > args.max_sessions then
    call('UNLINK', build_key('session', call('RPOP', index_key)))
  end
  call('EXPIRE', session_key, args.ttl_seconds)
  call('EXPIRE', index_key, args.ttl_seconds)
end

function transitions.delete_session()
  call('UNLINK', build_key('session', args.digest))
  call('LREM', build_key('sessions', args.owner), 0, args.digest)
end
