-- Traces, side traces that patch them, and flushes. The last line is how many additions of doubles
-- its hot loops have done.
local additions = 0
for round = 1, tonumber(arg[1]) do
  local sum, others = 0.5, 0
  local add = loadstring([[
    local sum, others = ...
    for i = 1, 2000000 do
      sum = sum + 0.25
      if bit.band(i, 1023) == 0 then others = bit.bxor(others, i) end
    end
    return sum, others]])
  print(add(sum, others))
  additions = additions + 2000000
  if round % 2 == 0 then jit.flush() end
end
print(additions)
