-- Commits the changes of one bucket.
--
-- KEYS: format, states, names, due; then log and keys for each change.
-- ARGV: the format version, the hint channel, the sender's name; then for each change:
--       id, expected version, new state, number of records, number of idempotency keys,
--       (seq, record)..., (seq, idempotency key)...
--       An empty version or state stands for none.
-- Gives for each change {'applied'}, {'conflict', state} or {'refused', error}.
--
-- Redis does not undo a script that fails, so whatever can fail does so before a change shows.
-- Memory is checked by the server, once, before the script starts.

local format, states, names, due = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

local found = redis.call('GET', format)
if found and found ~= ARGV[1] then
  return redis.error_reply('FORMAT ' .. (found:match('^%d+$') or 'unknown'))
end

for _, write in ipairs({
  { 'ZADD', names, 0, '' }, { 'ZREM', names, '' }, { 'HSET', states, '', '' }, { 'HDEL', states, '' },
}) do
  if not redis.acl_check_cmd(unpack(write)) then
    return redis.error_reply('NOPERM this user may not run ' .. write[1])
  end
end

-- These fail if another program has put something else under the name.
redis.call('ZCARD', names)
redis.call('ZCARD', due)

if not found then
  redis.call('SET', format, ARGV[1])
end

-- Adds `count` pairs of ARGV, in runs, since `unpack` has a limit.
local function add(set, first, count)
  local last = first + 2 * count - 1
  for from = first, last, 2000 do
    redis.call('ZADD', set, unpack(ARGV, from, math.min(from + 1999, last)))
  end
end

local function apply(log, keys, at, record_count, key_count)
  local id, expected, state = ARGV[at], ARGV[at + 1], ARGV[at + 2]
  local old = redis.call('HGET', states, id)
  local version, head = '', '0'
  if old then
    version, head = old:match('^(%S+) (%d+) ')
    if not version then
      error('WRONGTYPE the state of a stream is damaged', 0)
    end
  end
  if version ~= expected then
    return { 'conflict', old }
  end

  if state == '' then
    redis.call('UNLINK', log, keys)
    redis.call('ZREM', names, id)
    redis.call('ZREM', due, id)
    redis.call('HDEL', states, id)
    return { 'applied' }
  end

  -- No reader looks above the head, and whatever lies there must go before the head passes it.
  redis.call('ZREMRANGEBYSCORE', log, '(' .. head, '+inf')
  redis.call('ZREMRANGEBYSCORE', keys, '(' .. head, '+inf')
  add(log, at + 5, record_count)
  add(keys, at + 5 + 2 * record_count, key_count)

  local deleted, due_at = state:match('^%S+ %d+ %d+ (%d) (%S+) ')
  if deleted == '1' then
    redis.call('ZREM', names, id)
  else
    redis.call('ZADD', names, 0, id)
  end
  if due_at == '-' then
    redis.call('ZREM', due, id)
  else
    redis.call('ZADD', due, due_at, id)
  end
  -- Last, so that a change that fails is not stored.
  redis.call('HSET', states, id, state)
  return { 'applied' }
end

local outcomes, hint, at = {}, { ARGV[3] }, 4
for key = 5, #KEYS, 2 do
  local record_count, key_count = tonumber(ARGV[at + 3]), tonumber(ARGV[at + 4])
  local ok, outcome = pcall(apply, KEYS[key], KEYS[key + 1], at, record_count, key_count)
  if not ok then
    outcome = { 'refused', type(outcome) == 'table' and outcome.err or outcome }
  elseif outcome[1] == 'applied' then
    hint[#hint + 1] = ARGV[at]
  end
  outcomes[#outcomes + 1] = outcome
  at = at + 5 + 2 * (record_count + key_count)
end

-- A user without the right to publish only makes other nodes wait for their poll.
if #hint > 1 then
  redis.pcall('PUBLISH', ARGV[2], table.concat(hint, '\n'))
end
return outcomes
