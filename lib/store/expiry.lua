-- Changes the TTL of the key KEYS[1], in milliseconds. Each script reads the TTL itself, since the
-- application may have written the key again, and each is safe to repeat.

-- script: LENGTHEN_SCRIPT
-- ARGV: the TTL that was seen, what to add, and the jitter in millionths. Returns the new TTL.
local left = redis.call('PTTL', KEYS[1])
if left <= 0 or left > tonumber(ARGV[1]) then return left end
left = left + math.min(tonumber(ARGV[2]), math.floor(left * ARGV[3] / 1e6))
redis.call('PEXPIRE', KEYS[1], string.format('%.0f', left))
return left

-- script: SHORTEN_SCRIPT
-- ARGV: the TTL that was seen, and the one that is wanted. Returns the new TTL.
local left, wanted = redis.call('PTTL', KEYS[1]), tonumber(ARGV[2])
if left > tonumber(ARGV[1]) or left <= wanted then return left end
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return wanted

-- script: SPREAD_SCRIPT
-- ARGV: the TTL that was seen, the new moment of expiry, 1 if that may be later, and 1 among shards.
local left = redis.call('PTTL', KEYS[1])
if left <= 0 or left > tonumber(ARGV[1]) then return 0 end
local now = redis.call('TIME')
local at = now[1] * 1000 + math.floor(now[2] / 1000) + left
if ARGV[3] == '0' and at <= tonumber(ARGV[2]) then return 0 end
-- Every shard finds every key. One that was spread already expires in the middle of a second.
if ARGV[4] == '1' and math.abs(at % 1000 - 500) < 3 then return 0 end
return redis.call('PEXPIREAT', KEYS[1], ARGV[2])

-- script: EXPIRE_WITHIN_SCRIPT
-- Gives the key at most ARGV[1] to live. Returns 1, or 0 if there is no key.
local left = redis.call('PTTL', KEYS[1])
if left == -1 or left > tonumber(ARGV[1]) then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return left == -2 and 0 or 1

-- script: EXPIRE_OR_UNLINK_SCRIPT
-- By default Redis frees an expired key on its main thread, so a big one is unlinked instead, and
-- the answer is 2.
local counts = {hash = 'HLEN', list = 'LLEN', set = 'SCARD', zset = 'ZCARD', stream = 'XLEN'}
local count = counts[redis.call('TYPE', KEYS[1]).ok]
if count and redis.call(count, KEYS[1]) > 10000 then
  redis.call('UNLINK', KEYS[1])
  return 2
end
-- include: EXPIRE_WITHIN_SCRIPT
