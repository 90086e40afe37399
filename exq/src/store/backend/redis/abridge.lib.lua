-- Leaves out the middle of a large job, under the same rule as `wire/abridge.rs`, which joins the ends.

local function abridge(payload)
  local LARGE, END = 128 * 1024, 32 * 1024
  if not payload or #payload <= LARGE then return payload end
  local head, tail = payload:sub(1, END), payload:sub(-END)
  local function has(field) return head:find(field, 1, true) or tail:find(field, 1, true) end
  return has('"class":') and has('"jid":') and { head, tail } or payload
end
