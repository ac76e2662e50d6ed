-- Takes, renews and frees the lock KEYS[1].
-- ARGV: the holder's token, the TTL in milliseconds, and a token for a new group of shards.

-- script: READ_TOKEN
-- The token is a number so that INCRBY 0 can read it: unlike GET, that is not counted as a lookup,
-- so one shard's lease does not move the hit rate that another measures. A full Redis refuses it.
-- If the key was gone, this creates it as 0.
local lock, token = KEYS[1], tonumber(ARGV[1])
local held = redis.pcall('INCRBY', lock, 0)
if type(held) ~= 'number' then held = tonumber(redis.call('GET', lock)) end
local group = math.floor(-(held or 0) / 65536)

-- script: TAKE_SCRIPT
-- One script both takes and renews the lock. So an evicted lock is taken again, and an ACL that
-- would deny a renewal fails the job before its first write. It returns 2 if the lock was free.
local was_free = redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2])
-- include: READ_TOKEN
if held ~= token then return 0 end
return redis.call('PEXPIRE', lock, ARGV[2]) + (was_free and 1 or 0)

-- script: RELEASE_SCRIPT
-- include: READ_TOKEN
if held == 0 or held == token then redis.call('DEL', lock) end

-- script: JOIN_SCRIPT
-- A shared lock is a number too, and negative, so that it is no single holder's token. From the
-- top, it has 20 bits for the shard count, 16 random ones, and 16 that count the holders. The first
-- two are the group's token: a holder that finds a new one, after an eviction, counts itself again.
-- A holder that dies leaves the count too high, and the lock then lapses after the last renewal.
redis.call('SET', KEYS[1], string.format('%.0f', -ARGV[3] * 65536), 'NX', 'PX', ARGV[2])
-- include: READ_TOKEN
if math.floor(group / 65536) ~= math.floor(ARGV[3] / 65536) then return 0 end
if group ~= token then redis.call('INCRBY', lock, -1) end
redis.call('PEXPIRE', lock, ARGV[2])
return group

-- script: LEAVE_SCRIPT
-- If sent twice, this may free the lock early. As after an eviction, the next renewal retakes it.
-- include: READ_TOKEN
if not held or (held ~= 0 and group ~= token) then return end
if -held % 65536 > 1 then redis.call('INCRBY', lock, 1) else redis.call('DEL', lock) end
