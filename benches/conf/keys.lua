-- A wrk script that appends a number to the path. Arguments: "random" or "once", and how many numbers there are.

---@type string, string, boolean, integer
local before, after, random, count
local sent = 0

---@param args string[]
function init(args)
  random, count = args[1] == "random", tonumber(args[2])
  before, after = wrk.format(nil, wrk.path .. "\0"):match("^(.*)%z(.*)$")
  math.randomseed(1)
end

---@return string
function request()
  if random then
    return before .. math.random(0, count - 1) .. after
  end
  sent = sent + 1
  if sent >= count then
    wrk.thread:stop()
  end
  return before .. (sent - 1) .. after
end
