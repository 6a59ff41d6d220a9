-- The verdicts of kstatus, and Suspended. It needs no library.
local status = obj.status or {}
local annotations = obj.metadata.annotations or {}

if annotations["restate.dev/reconcile"] == "disabled" then
  return { status = "Suspended", message = "The annotation restate.dev/reconcile is disabled" }
end
if status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for the operator to see this generation" }
end
if status.rollout and status.rollout.phase == "AwaitingApproval" then
  return { status = "Suspended", message = status.rollout.version .. " waits for the approval " .. status.rollout.gate }
end
if status.health == "degraded" then
  return { status = "Degraded", message = status.lastError }
end

local health = { status = "Progressing", message = "Waiting for the operator" }
for _, condition in ipairs(status.conditions or {}) do
  if condition.type == "Stalled" and condition.status == "True" then
    return { status = "Degraded", message = condition.message }
  end
  if condition.type == "Ready" then
    health = { status = condition.status == "True" and "Healthy" or "Progressing", message = condition.message }
  end
end
return health
