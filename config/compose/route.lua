-- Orthanc passes each new angiogram to the node. The node's own results stay where they are.
function OnStoredInstance(instanceId, tags, metadata, origin)
  if tags["Modality"] == "XA" and origin["RemoteAet"] ~= "ANGIONODE" then
    local job = { Resources = { instanceId }, Synchronous = false }
    RestApiPost("/modalities/angionode/store", DumpJson(job, true))
  end
end
