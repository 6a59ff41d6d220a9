local os = require("os")
-- The spec's version is the one that is on its way, or else the one that serves.
local byState = {}
for _, listed in ipairs((obj.status or {}).versions or {}) do
  byState[listed.state] = byState[listed.state] or listed.name
end
local version = byState.Pending or byState.Latest
if version == nil or ((obj.status or {}).rollout or {}).phase == "RolledBack" then
  error("There is no version to abort")
end
if obj.status.observedGeneration ~= obj.metadata.generation then
  error("Status does not describe the last commit yet")
end
obj.metadata.annotations = obj.metadata.annotations or {}
obj.metadata.annotations["operator.restate.dev/abort"] = version .. "@" .. os.date("!%Y-%m-%dT%H:%M:%SZ")
return obj
