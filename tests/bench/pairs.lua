-- For wrk: asks for a decision and rewards an earlier one in turn. Its file has a body on each line, less the id.
dofile((debug.getinfo(1, "S").source:sub(2):gsub("pairs.lua$", "post.lua")))

-- A reward must not overtake its decision on another connection.
local LAG = 2000
local HEADERS = { ["Content-Type"] = "application/json" }
local bodies, run, decided, rewarded = {}, "", 0, 0

function init(arguments)
  run = arguments[2]
  for line in io.lines(arguments[1]) do
    bodies[#bodies + 1] = line:sub(2)
  end
end

function request()
  if decided - rewarded > LAG then
    rewarded = rewarded + 1
    local reward = ('{"id": "%s-%d", "reward": %d}'):format(run, rewarded + 1, math.random(0, 1))
    return wrk.format("POST", wrk.path .. "/reward", HEADERS, reward)
  end
  -- wrk asks for one request that it never sends.
  decided = decided + 1
  local body = ('{"id": "%s-%d", %s'):format(run, decided, bodies[decided % #bodies + 1])
  return wrk.format("POST", wrk.path .. "/decide", HEADERS, body)
end
