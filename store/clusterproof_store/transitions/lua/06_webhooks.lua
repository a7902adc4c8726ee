-- Webhooks. The schedule names each one "job:ID" or "batch:ID", and its state is the JSON in that
-- record's `webhook` field.

local function update_webhook(name, changes)
  local state = cjson.decode(call('HGET', build_key(name), 'webhook'))
  for field, value in pairs(changes) do state[field] = value end
  call('HSET', build_key(name), 'webhook', cjson.encode(state))
end

local function schedule_webhook(name, delay_seconds)
  call('ZADD', build_key('webhooks'), now + delay_seconds, name)
  update_webhook(name, {status = 'pending', next_attempt_at = now + delay_seconds})
end

-- A claim only postpones the webhook, so it becomes due again if the worker dies.
function transitions.claim_webhooks()
  local due = call('ZRANGEBYSCORE', build_key('webhooks'), '-inf', now + 0.001, 'LIMIT', 0, args.limit)
  for index, name in ipairs(due) do
    schedule_webhook(name, args.lease_seconds)
    due[index] = {string.match(name, '(.+):(.+)')}
  end
  return due
end

function transitions.record_webhook_attempt()
  local name = args.work_type .. ':' .. args.id
  if not call('ZSCORE', build_key('webhooks'), name) then return end
  update_webhook(name, {attempts = args.attempts, last_error = args.error or cjson.null})
  if args.error and args.delay then
    schedule_webhook(name, args.delay)
    return log_event('webhook_postponed', args.work_type, args.id)
  end
  local status = args.error and 'failed' or 'delivered'
  call('ZREM', build_key('webhooks'), name)
  update_webhook(name, {status = status, next_attempt_at = cjson.null})
  log_event('webhook_' .. status, args.work_type, args.id)
end
