-- Gives the commands that make this database again, a line each, as `redis-cli` reads them.

local function line(...)
  local words = { ... }
  for index = 2, #words do
    words[index] = "\"" .. words[index]:gsub('[%c"\\\127-\255]', function(byte)
      return string.format('\\x%02x', byte:byte())
    end) .. "\""
  end
  return table.concat(words, ' ')
end

local lines = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local kind = redis.call('TYPE', key).ok
  if kind == 'string' then
    lines[#lines + 1] = line('SET', key, redis.call('GET', key))
  elseif kind == 'hash' then
    local fields = redis.call('HGETALL', key)
    for at = 1, #fields, 2 do
      lines[#lines + 1] = line('HSET', key, fields[at], fields[at + 1])
    end
  else
    local members = redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
    for at = 1, #members, 2 do
      lines[#lines + 1] = line('ZADD', key, members[at + 1], members[at])
    end
  end
end
table.sort(lines)
return lines
