local rollout = (obj.status or {}).rollout or {}
if rollout.phase ~= "AwaitingApproval" then
  error("No version waits for an approval")
end
obj.metadata.annotations = obj.metadata.annotations or {}
obj.metadata.annotations["operator.restate.dev/approve-" .. rollout.gate] = rollout.version
return obj
