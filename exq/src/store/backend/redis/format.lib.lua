-- Ends the script, before it has changed anything, if a later release has changed the stored format.

local stored_format = redis.call('GET', keys.format) or '1'
if stored_format ~= '1' and stored_format ~= '2' then return redis.error_reply('EXQFORMAT ' .. stored_format) end
