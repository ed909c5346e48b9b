-- Finds the records that were stored under idempotency keys, in the streams of one bucket.
--
-- KEYS: states; then log and keys for each question. ARGV: id and idempotency key for each.
-- Gives a record or nil for each.

local records = {}
for at = 1, #ARGV, 2 do
  local record = false
  local seq = redis.call('ZSCORE', KEYS[at + 2], ARGV[at + 1])
  if seq then
    local head = (redis.call('HGET', KEYS[1], ARGV[at]) or ''):match('^%S+ (%d+) ')
    if head and tonumber(seq) <= tonumber(head) then
      record = redis.call('ZRANGE', KEYS[at + 1], seq, seq, 'BYSCORE')[1] or false
    end
  end
  records[#records + 1] = record
end
return records
