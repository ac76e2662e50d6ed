-- Checks or adds an id in a Bloom filter that preheat built with backend: bitmap.
--
--   EVAL <this script> 1 KEY check ID    0: the id does not exist; 1: it may
--   EVAL <this script> 1 KEY add ID      1: added; 0: there is no filter to add to
--
-- A filter that is absent, unfinished or of an unknown version answers "maybe".
local key, action, id = KEYS[1], ARGV[1], ARGV[2]
if (action ~= 'check' and action ~= 'add') or id == nil then
  return redis.error_reply('ERR usage: KEY check|add ID')
end

local header = redis.pcall('GETRANGE', key, 0, 15)
if type(header) ~= 'string' or #header < 16 or header:sub(1, 5) ~= 'PHBF\1' then
  return action == 'check' and 1 or 0
end
local flags, hashes, _, high, low = struct.unpack('>BBBI4I4', header, 6)
if action == 'check' and flags < 128 then
  return 1
end

local bits, digest = high * 4294967296 + low, redis.sha1hex(id)
local position = tonumber(digest:sub(1, 12), 16) % bits
local step = tonumber(digest:sub(13, 24), 16) % bits
for i = 1, hashes do
  local offset = string.format('%.0f', 256 + position)
  if action == 'add' then
    redis.call('SETBIT', key, offset, 1)
  elseif redis.call('GETBIT', key, offset) == 0 then
    return 0
  end
  position, step = (position + step) % bits, (step + i) % bits
end
return 1
