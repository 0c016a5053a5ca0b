-- Orthanc passes each new angiogram to the node, one at a time, and waits for a node that is away.
-- The node's own results stay where they are.
local PAUSE_S, MAX_REFUSALS = 3, 5
local waiting, jobInHand, refusals = {}, nil, 0

local function sendFirst()
  jobInHand = nil
  while waiting[1] and not jobInHand do
    local order = { Resources = { waiting[1] }, Synchronous = false }
    local answer = RestApiPost("/modalities/angionode/store", DumpJson(order, true))
    if answer then
      jobInHand = ParseJson(answer)["ID"]
    else
      table.remove(waiting, 1) -- It has been deleted meanwhile.
    end
  end
end

local function dropFirst()
  table.remove(waiting, 1)
  refusals = 0
end

function OnStoredInstance(instanceId, tags, metadata, origin)
  if tags["Modality"] == "XA" and origin["RemoteAet"] ~= "ANGIONODE" then
    table.insert(waiting, instanceId)
    if not jobInHand then sendFirst() end
  end
end

function OnJobSuccess(jobId)
  if jobId ~= jobInHand then return end
  dropFirst()
  sendFirst()
end

function OnJobFailure(jobId)
  if jobId ~= jobInHand then return end
  -- A node that answers an echo has refused this object, which must not hold up the others.
  if RestApiPost("/modalities/angionode/echo", "{}") then refusals = refusals + 1 end
  if refusals < MAX_REFUSALS then
    os.execute("sleep " .. PAUSE_S)
  else
    print("angionode refuses instance " .. waiting[1] .. ", which is not sent again")
    dropFirst()
  end
  sendFirst()
end
