local os = require("os")
local rollout = (obj.status or {}).rollout or {}
if rollout.phase ~= "Analyzing" then
  error("No version is being analysed")
end
obj.metadata.annotations = obj.metadata.annotations or {}
obj.metadata.annotations["operator.restate.dev/promote"] = rollout.version .. "@" .. os.date("!%Y-%m-%dT%H:%M:%SZ")
return obj
