-- Argo CD has no check for its own kind, so waves of Applications would not wait for each other.
local status = obj.status or {}
local health = status.health or {}
-- An Application whose objects exist already is Healthy before it has applied anything.
if health.status == "Healthy" and (status.sync or {}).status ~= "Synced" then
  return { status = "Progressing", message = "Waiting for the Application to sync" }
end
return { status = health.status or "Progressing", message = health.message }
