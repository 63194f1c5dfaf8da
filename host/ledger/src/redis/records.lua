-- Sets or deletes a record if it reads as expected. Returns whether it did, and what it found.
-- In both values '' stands for no record, and anything else is the text behind one mark.

local expected, new, ttl = ARGV[1], ARGV[2], ARGV[3]
local found = redis.call('GET', KEYS[1])
if (found and '=' .. found or '') ~= expected then return { 0, found } end

if new == '' or ttl == '0' then
    redis.call('DEL', KEYS[1])
elseif ttl == '' then
    redis.call('SET', KEYS[1], new:sub(2))
else
    redis.call('SET', KEYS[1], new:sub(2), 'PX', ttl)
end
return { 1, found }
