-- For wrk: posts the template with a new number for each "@", and checks that every reply is a
-- result which holds a number that is awaited, both as its id and in its text.
local threads = {}
local template, awaited = nil, {}
sent, right, wrong = 0, 0, 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  template, first = args[1], tonumber(args[2])
end

function request()
  sent = sent + 1
  local number = string.format("%d", first + sent)
  awaited[number] = true
  return wrk.format("POST", nil, nil, (template:gsub("@", number)))
end

function response(status, headers, body)
  local number = body:match('"id": ?(%d+)')
  if status == 200 and awaited[number] and body:find('"echo ' .. number .. ' ', 1, true) then
    awaited[number], right = nil, right + 1
  else
    wrong, sample = wrong + 1, status .. " " .. body
  end
end

function done(summary)
  local thread, errors = threads[1], summary.errors
  local failed = thread:get("wrong") + errors.connect + errors.read + errors.write
  print("counts", thread:get("sent"), thread:get("right"), failed, thread:get("sample") or "")
end
