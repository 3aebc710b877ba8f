-- For wrk: posts the lines of a file in turn, and prints the figures as JSON.
local requests, count = {}, 0

function init(arguments)
  for line in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, line)
  end
end

function request()
  count = count + 1
  return requests[count % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  local form = '{"rate": %f, "p99": %f, "failed": %d}\n'
  io.write(form:format(1e6 * summary.requests / summary.duration, latency:percentile(99) / 1000, failed))
end
