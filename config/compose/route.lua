-- Orthanc passes each new angiogram to the node, one at a time, and keeps a list of those that
-- have yet to arrive. The node's own results stay where they are.
--
-- To install it, name the node "angionode" under DicomModalities, and add this file to LuaScripts
-- after your own scripts, whose callbacks it keeps. Give IndexDirectory as an absolute path, since
-- the list, angionode-waiting.txt, is kept there. Set "LuaHeartBeatPeriod": 5, so that Orthanc
-- notices when the node is back; before 1.11.1 it notices at its next request, instance or start.
-- A run that the node refuses is offered again after a minute, then more slowly, up to once a day.
--
-- Every request to Orthanc waits while this script runs, so it never sleeps or calls the node
-- itself: it starts a job, and looks at the clock when Orthanc next calls it.
local AWAY_S, REFUSED_S, LONGEST_S = 5, 60, 86400
local listFile, jobInHand, inHand
local waiting, refusals, dueAt, nextTry = {}, {}, {}, 0

local function write(path, mode, ids)
  local file = io.open(path, mode)
  local written = file and file:write(table.concat(ids, "\n"), "\n")
  if file and file:close() and written then return true end
  print("Cannot write " .. path .. ": a restart would forget what is waiting for angionode")
end

local function strike(id)
  for place, other in ipairs(waiting) do
    if other == id then table.remove(waiting, place) break end
  end
  refusals[id], dueAt[id] = nil, nil
  if write(listFile .. ".new", "w", waiting) then os.rename(listFile .. ".new", listFile) end
end

local function firstDue(now)
  for _, id in ipairs(waiting) do
    if (dueAt[id] or 0) <= now then return id end
  end
end

local function sendNext()
  local now = os.time()
  if not waiting[1] or math.abs(now - nextTry) < AWAY_S then return end
  if jobInHand then
    -- A job that has left Orthanc's history will bring this script no more word.
    nextTry = now
    if RestApiGet("/jobs/" .. jobInHand) then return end
  end
  jobInHand, inHand = nil, firstDue(now)
  while inHand and not RestApiGet("/instances/" .. inHand) do
    strike(inHand) -- It has been deleted meanwhile.
    inHand = firstDue(now)
  end
  local order = inHand and DumpJson({ Resources = { inHand }, Synchronous = false }, true)
  local answer = order and RestApiPost("/modalities/angionode/store", order)
  jobInHand = answer and ParseJson(answer)["ID"]
  if order then nextTry = now end
end

-- Scripts share their names, so what an earlier one does at an event is done as well.
local function on(event, act)
  local earlier = _G[event]
  _G[event] = function(...)
    act(...)
    if earlier then earlier(...) end
  end
end

on("Initialize", function()
  local settings = GetOrthancConfiguration()
  local folder = settings["IndexDirectory"] or settings["StorageDirectory"] or "OrthancStorage"
  listFile = folder .. "/angionode-waiting.txt"
  local file = io.open(listFile)
  if file then
    for id in file:read("*a"):gmatch("%S+") do table.insert(waiting, id) end
    file:close()
  end
  sendNext()
end)

on("OnStoredInstance", function(instanceId, tags, metadata, origin)
  if tags["Modality"] == "XA" and origin["RemoteAet"] ~= "ANGIONODE" then
    table.insert(waiting, instanceId)
    write(listFile, "a", { instanceId })
  end
  sendNext()
end)

on("OnJobSuccess", function(jobId)
  if jobId ~= jobInHand then return end
  strike(inHand)
  jobInHand, nextTry = nil, 0
  sendNext()
end)

on("OnJobFailure", function(jobId)
  if jobId ~= jobInHand then return end
  local job = RestApiGet("/jobs/" .. jobId)
  local details = job and ParseJson(job)["ErrorDetails"] or ""
  jobInHand, nextTry = nil, os.time()
  if details:find("DIMSE status") then
    -- The node is there, so only this run waits: it may be damaged, or the node's disk full.
    refusals[inHand] = (refusals[inHand] or 0) + 1
    dueAt[inHand] = os.time() + math.min(REFUSED_S * 2 ^ (refusals[inHand] - 1), LONGEST_S)
    nextTry = 0
    sendNext()
  else
    -- To the back, in case this run is the cause.
    table.insert(waiting, inHand)
    strike(inHand)
  end
end)

on("OnHeartBeat", sendNext)
on("OnStableSeries", sendNext)

-- Orthanc before 1.11.1 has no heartbeat, so each request to it serves as one too.
local earlierFilter = IncomingHttpRequestFilter
function IncomingHttpRequestFilter(...)
  if listFile then pcall(sendNext) end
  return not earlierFilter or earlierFilter(...)
end
