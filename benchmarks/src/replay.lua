-- A wrk script that replays a file of raw requests, each after a line with its length.
-- Arguments: the file, the index of the first request to send, and a file with the expected body.
local requests, position, page = {}, 0, nil
local threads = {}
wrong, cpu_at_start = 0, 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for length in file:lines() do
    table.insert(requests, file:read(tonumber(length)))
  end
  file:close()
  position, page = tonumber(args[2]), assert(io.open(args[3], "rb")):read("*a")
  cpu_at_start = os.clock()
end

function request()
  position = position % #requests + 1
  return requests[position]
end

-- wrk's own count of bad responses leaves out redirects.
function response(status, _, body)
  if status ~= 200 or body ~= page then
    wrong = wrong + 1
  end
end

function done(summary)
  local errors = summary.errors
  io.write(string.format(
    '{"answered":%d,"wrong":%d,"socket_errors":%d,"seconds":%f,"cpu_seconds":%f}\n',
    summary.requests,
    threads[1]:get("wrong"),
    errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration / 1e6,
    os.clock() - threads[1]:get("cpu_at_start")
  ))
end
