-- Reads chosen slots of a lane, until they fill a page.
--
-- ARGV: lane, whether to abridge (1 or 0), then any number of slots
-- Reply: for the slots that fit, each one's payload or false

local lane, abridges, payloads, bytes = keys.lane(next_arg()), next_arg() == '1', {}, 0
while has_args() and bytes < PAGE_BYTES do
  local payload = redis.call('HGET', lane, next_arg())
  payloads[#payloads + 1], bytes = abridges and abridge(payload) or payload, bytes + (payload and #payload or 0)
end
return payloads
