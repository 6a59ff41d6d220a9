-- Argo CD has no check for its own kind, so waves of Applications would not wait for each other.
local status = obj.status or {}
local health = status.health or {}
-- An Application whose objects exist already is Healthy before it has applied anything.
if health.status == "Healthy" and (status.sync or {}).status ~= "Synced" then
  return { status = "Progressing", message = "Waiting for the Application to sync" }
end
-- Argo CD leaves an Application that is Missing or Unknown out of its parent's health.
if health.status == nil or health.status == "Missing" or health.status == "Unknown" then
  return { status = "Progressing", message = health.message or "Waiting for the Application's objects" }
end
return { status = health.status, message = health.message }
