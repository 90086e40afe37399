-- Counts the entries of a place. A key of the wrong type reads as empty, so that one bad key doesn't
-- fail a whole report.
--
-- ARGV: (place)

local where, count = read_place(), 0
for _, key in ipairs(where.set and shelves_of(where.set) or { where.key }) do
  count = count + count_of(where.set and 'ZCARD' or 'LLEN', key)
end
return count
