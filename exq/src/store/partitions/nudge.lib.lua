-- Makes the idle workers of a queue fetch once, by making its unnamed partition due.
local function nudge(queue) redis.call('ZADD', (keys.turns(queue)), 'LT', 0, '') end
