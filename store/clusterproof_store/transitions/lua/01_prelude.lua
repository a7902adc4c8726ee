#!lua flags=allow-oom
-- The files of this directory, concatenated in order, form one script. Each call of it runs one
-- atomic state transition. methods.py declares the arguments and the result of every transition.
-- With allow-oom, jobs can still end and be deleted when Redis is at maxmemory. Therefore any
-- transition that stores user data must call has_free_memory first.
-- ARGV[1] is the transition's name and ARGV[2] its arguments as JSON. A binary argument appears in
-- the JSON as the index of a later ARGV element.

-- The part of maxmemory that a write must leave free, by purpose: {fraction, minimum bytes}.
-- The minimum allows for the several copies of a chunk that exist while it is written.
local MEMORY_RESERVE = {new = {0.2, 8e6}, accepted = {0.1, 7e6}}
local OPERATOR = 'operator'

-- Every command that this alias runs must be listed in redis_server/acl.py.
local call = redis.call
local args = cjson.decode(ARGV[2])
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6
local timestamp = string.format('%.6f', now)
local idempotency_key, fingerprint = unpack(args.idempotency or {})

-- The dispatcher runs a function of `leased` only if args.token holds the lease on args.step.
local transitions, leased = {}, {}
-- The parts of the reply besides the result; see ScriptReply in script.py.
local messages, events, unreferenced_blobs, rejection = {}, {}, {}, {}

local function build_key(...)
  return 'clusterproof:' .. table.concat({...}, ':')
end

local STORE_KEY = build_key('store')

-- Makes the Python method raise the exception that REJECTIONS in script.py maps `code` to.
local function reject(code, ...)
  rejection = {code, ...}
end

local function log_event(event, work_type, id)
  call('HINCRBY', build_key('events'), event, 1)
  table.insert(events, {event, work_type, id})
end

local function split_words(text)
  return string.gmatch(text or '', '%S+')
end

local function set_fields(hash_key, fields)
  for field, value in pairs(fields) do call('HSET', hash_key, field, value) end
end

local function get_owner(record_type, id)
  return call('HGET', build_key(record_type, id), 'owner')
end

-- Without args.owner the caller is the operator, who may access every existing record.
local function is_accessible(record_type, id)
  local owner = get_owner(record_type, id)
  return owner and owner == (args.owner or owner)
end

local function parse_key_name(owner)
  return string.match(owner, '[^~]*')
end

-- One monotonic counter orders the job indexes, the file indexes and the backlogs.
local function increment_sequence()
  return call('HINCRBY', STORE_KEY, 'numbered', 1)
end

-- Wakes long polls. pcall keeps a revoked PUBLISH permission from aborting the transition; long
-- polls also reread the record periodically.
local function publish_completion(id)
  redis.pcall('PUBLISH', build_key('ended'), id)
end

local function has_free_memory(size, purpose)
  local memory = call('INFO', 'memory')
  local max_bytes = tonumber(string.match(memory, '\nmaxmemory:(%d+)'))
  if max_bytes == 0 or not MEMORY_RESERVE[purpose] then return true end
  local fraction, min_reserve = unpack(MEMORY_RESERVE[purpose])
  local used_bytes = string.match(memory, '\nused_memory:(%d+)')
  return used_bytes + size < max_bytes - math.max(fraction * max_bytes, min_reserve)
end

function transitions.has_free_memory()
  return has_free_memory(args.size, args.purpose)
end

-- Returns the ID that an earlier request with this idempotency key created, if any. If that request
-- had another fingerprint, also rejects the call, naming `description` or else the ID.
local function find_earlier_id(description)
  if not idempotency_key then return end
  local id, earlier_fingerprint = unpack(call('HMGET', idempotency_key, 'id', 'fingerprint'))
  if id and earlier_fingerprint ~= fingerprint then reject('conflict', description or id) end
  return id
end

local function record_idempotency_key(record_type, id)
  if not idempotency_key then return end
  call('HSET', idempotency_key, 'id', id, 'fingerprint', fingerprint, 'format', args.format)
  call('HSET', build_key(record_type, id), 'idempotency', idempotency_key)
end
