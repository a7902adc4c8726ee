-- The tokens that fence copies of this Redis from its blobs. blobs/ownership.py has the protocol.

-- Concurrent writers may replace the marker out of order, so recent tokens all remain valid.
local MAX_BLOB_TOKENS = 1000
local BLOB_TOKENS_KEY = build_key('blob-tokens')

-- The run ID differs after a restart, after a failover and in a copy.
local function get_run_id()
  return string.match(call('INFO', 'server'), 'run_id:(%x+)') or ''
end

local function record_blob_token(token)
  call('ZADD', BLOB_TOKENS_KEY, timestamp, token)
  call('ZREMRANGEBYRANK', BLOB_TOKENS_KEY, 0, -MAX_BLOB_TOKENS - 1)
end

function transitions.compare_blob_marker()
  local id, run_id, deletable_at = unpack(call('HMGET', STORE_KEY, 'id', 'run_id', 'deletable_at'))
  if id ~= args.store_id then return {'lost', id or args.store_id} end
  local is_same_run = run_id == get_run_id()
  if not call('ZSCORE', BLOB_TOKENS_KEY, args.marker) then
    return {is_same_run and 'displaced' or 'behind', id}
  end
  if not is_same_run then return {'restarted', id} end
  return {now < tonumber(deletable_at) and 'delayed' or 'current', id}
end

function transitions.issue_blob_token()
  if call('HGET', STORE_KEY, 'id') ~= args.store_id then return end
  -- Repeated failures to write the marker must not evict the token that it contains.
  if args.marker then record_blob_token(args.marker) end
  record_blob_token(args.token)
  if call('HGET', STORE_KEY, 'run_id') ~= get_run_id() then
    call('HSET', STORE_KEY, 'run_id', get_run_id(), 'deletable_at', now + args.delay_seconds)
  end
end

function transitions.fork_store()
  local id = call('HGET', STORE_KEY, 'id')
  if id ~= args.store_id then return id or args.store_id end
  call('SADD', build_key('inherited-prefixes'), id)
  call('HSET', STORE_KEY, 'id', args.new_id, 'run_id', get_run_id(), 'deletable_at', 0)
  record_blob_token(args.token)
  return args.new_id
end

-- Keeps the reply's unreferenced blobs until a process reports that it has deleted them.
local function record_pending_deletions()
  if #unreferenced_blobs == 0 or call('HGET', STORE_KEY, 'blobs') ~= 'outside' then return end
  for _, blob in ipairs(unreferenced_blobs) do call('SADD', build_key('pending-deletions'), blob) end
end

function transitions.finish_blob_deletions()
  for _, blob in ipairs(args.blobs) do call('SREM', build_key('pending-deletions'), blob) end
end
