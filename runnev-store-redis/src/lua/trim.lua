-- Frees the oldest records and idempotency keys at or below one stream's floor.
--
-- KEYS: states, log, keys. ARGV: id, the most to free of each.
-- Gives 1 if more remain, or 0.

local floor = (redis.call('HGET', KEYS[1], ARGV[1]) or ''):match('^%S+ %d+ (%d+) ')
if not floor then
  return 0
end

local most, more = tonumber(ARGV[2]), 0
for key = 2, 3 do
  local count = redis.call('ZCOUNT', KEYS[key], '-inf', floor)
  if count > 0 then
    redis.call('ZREMRANGEBYRANK', KEYS[key], 0, math.min(count, most) - 1)
  end
  if count > most then
    more = 1
  end
end
return more
