-- Writes that one command or a MULTI cannot make. KEYS[1] is the real key in every script, since a
-- proxy picks the server by the first key. These are sent with each write, so names are short.

-- script: UNLESS_KEPT
-- Begins a script whose first arguments are those of store_add_terms. With keep or extend, it
-- returns early if the key holds anything but the marker; extend renews the TTL first. With
-- replace, it does so if the key has no TTL.
-- The answer `n` tells us the reads that Redis counted: -1 or -2 is a kept key with that many
-- hits. For a written key, 0 is no read, 1 is a miss, 2 is two hits, and 3 is one.
local key, n, mode, marker, expiry, amount = KEYS[1], 0, unpack(ARGV, 1, 4)
local function expire()
  if expiry ~= '' then redis.call(expiry, key, amount) end
end
if mode == 'replace' then
  n = redis.call('PTTL', key)
  if n == -1 then return n end
  n, mode = n == -2 and 1 or 3, 'overwrite'
elseif mode ~= 'overwrite' then
  n = 1
  if redis.call('EXISTS', key) == 1 then
    if marker ~= '' then n = 2 end
    local old = n == 2 and redis.pcall(unpack(marker:sub(1, 1) == '#' and {'HGET', key, 'data'} or {'GET', key}))
    if type(old) == 'table' and not old.err:find('WRONGTYPE') then return old end
    if old ~= marker:sub(2) then
      if mode == 'extend' then expire() end
      return -n
    end
  end
end

-- script: STORE_SCRIPT
-- Stores a value and its TTL under a condition, or through a proxy.
-- ARGV: the terms, the command that adds (such as HSET), and its arguments.
-- include: UNLESS_KEPT
-- Redis checks its memory only at a script's first write, and only if that write could take memory.
if redis.call('SET', key, '', n == 1 and 'XX' or 'NX') then redis.call('DEL', key) end
-- If an ACL denies the expiry, nothing has changed yet.
expire()
-- Only to overwrite, since a migrating cluster slot takes no new keys.
if mode == 'overwrite' then redis.call('UNLINK', key) end
for i = 6, #ARGV, 1000 do redis.call(ARGV[5], key, unpack(ARGV, i, math.min(i + 999, #ARGV))) end
expire()
return n

-- script: STEP_SCRIPT
-- Adds members to the temporary key KEYS[2], gives it 120 seconds to live, and returns its size.
-- ARGV: the command that counts, the expected size, the command that adds, and its arguments.
local aside, expected = KEYS[2], tonumber(ARGV[2])
local had = redis.call(ARGV[1], aside)
-- A larger size means that this step has run before, and a smaller one that the key was evicted.
if had > expected then return had end
if had < expected then
  redis.call('UNLINK', aside)
  return -1
end
local added = redis.pcall(ARGV[3], aside, unpack(ARGV, 4))
local answer = type(added) == 'number' and redis.pcall('EXPIRE', aside, 120) or added
if type(answer) == 'number' then return ARGV[3] == 'RPUSH' and added or had + added end
redis.pcall('UNLINK', aside)
return answer

-- script: STREAM_STEP_SCRIPT
-- The same for a stream, whose size is 1 once it exists. The arguments after the first three are
-- the commands that build it, each after the number of its words (store/store.h).
local aside, i = KEYS[2], 4
if ARGV[2] == '0' then
  redis.call('UNLINK', aside)
  redis.call('XGROUP', 'CREATE', aside, 'g', '0', 'MKSTREAM')
  redis.call('XGROUP', 'DESTROY', aside, 'g')
end
if redis.call('EXPIRE', aside, 120) == 0 then return -1 end
while i <= #ARGV do
  local command, last = ARGV[i + 1], i + ARGV[i]
  local answer = command == 'XGROUP' and redis.pcall(command, 'CREATE', aside, ARGV[i + 2], ARGV[i + 3])
    or redis.pcall(command, aside, unpack(ARGV, i + 2, last))
  -- These two errors say that this step has run before.
  local fault = type(answer) == 'table' and answer.err
  if fault and not fault:find('BUSYGROUP') and not fault:find('equal or smaller') then
    redis.call('UNLINK', aside)
    return answer
  end
  i = last + 1
end
return 1

-- script: SWAP_SCRIPT
-- Renames the temporary key to the real one, and sets its TTL. It answers like a direct write, but
-- inside an array if the size is wrong. ARGV: the terms, the command that counts, and the size.
local aside = KEYS[2]
local function swap()
  -- include: UNLESS_KEPT
  if redis.call(ARGV[5], aside) ~= tonumber(ARGV[6]) then return {n} end
  -- RENAME and the expiry are tried first, so that an ACL that denies them costs no data.
  redis.call('RENAME', aside, aside)
  expire()
  if expiry == '' then redis.call('PERSIST', aside) end
  -- UNLINK frees the old value in the background; RENAME alone would block Redis.
  redis.call('UNLINK', key)
  redis.call('RENAME', aside, key)
  expire()
  return n
end
local answer = swap()
redis.call('UNLINK', aside)
return answer
