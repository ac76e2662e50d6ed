-- Changes the Bloom filter KEYS[1]. docs/bloom.md gives the format of a bitmap.

-- script: ADD_SCRIPT
-- Adds the ids in ARGV to a bitmap, as plans/bloom.lua does, and answers whether there is one. It
-- reads the shape itself, so it is right even if the filter was just rebuilt, or is unfinished.
local header = redis.pcall('GETRANGE', KEYS[1], 0, 15)
if type(header) ~= 'string' or #header < 16 or header:sub(1, 5) ~= 'PHBF\1' then return 0 end
local _, hashes, _, high, low = struct.unpack('>BBBI4I4', header, 6)
local bits = high * 4294967296 + low
for _, id in ipairs(ARGV) do
  local digest = redis.sha1hex(id)
  local position, step = tonumber(digest:sub(1, 12), 16) % bits, tonumber(digest:sub(13, 24), 16) % bits
  for i = 1, hashes do
    redis.call('SETBIT', KEYS[1], string.format('%.0f', 256 + position), 1)
    position, step = (position + step) % bits, (step + i) % bits
  end
end
return 1

-- script: READY_SCRIPT
-- Marks a bitmap as finished. A plain SETBIT would recreate part of an evicted one.
-- ARGV: the build's id, the bit, and a TTL in milliseconds or 0.
if redis.call('GETRANGE', KEYS[1], 24, 31) ~= ARGV[1] then return 0 end
if ARGV[3] ~= '0' then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
redis.call('SETBIT', KEYS[1], ARGV[2], 1)
return 1

-- script: RENEW_SCRIPT
-- Gives a finished bitmap the TTL ARGV[1], in milliseconds.
if redis.pcall('GETRANGE', KEYS[1], 0, 5) ~= 'PHBF\1\128' then return 0 end
return redis.call('PEXPIRE', KEYS[1], ARGV[1])

-- script: RESERVE_SCRIPT
-- Creates a module's filter under a temporary name. ARGV: the error rate and the capacity.
-- Redis checks its memory only if a script's first write could take some, hence the SET.
redis.call('SET', KEYS[1], '', 'PX', 60000)
redis.call('DEL', KEYS[1])
redis.call('BF.RESERVE', KEYS[1], ARGV[1], ARGV[2])
return redis.call('EXPIRE', KEYS[1], 3600)

-- script: SWAP_SCRIPT
-- Renames it to KEYS[2], with the TTL ARGV[1] in seconds, or with none if that is 0. KEYS[3] records
-- the swap, so that a script that is sent again does not take the missing key for an eviction.
if redis.call('EXISTS', KEYS[1]) == 0 then return redis.call('EXISTS', KEYS[3]) end
redis.call('RENAME', KEYS[1], KEYS[2])
if ARGV[1] == '0' then redis.call('PERSIST', KEYS[2]) else redis.call('EXPIRE', KEYS[2], ARGV[1]) end
redis.call('SET', KEYS[3], 1, 'EX', 3600)
return 1
