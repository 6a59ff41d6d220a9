-- Argo CD has no check for its own kind, so waves of Applications would not wait for each other.
local health = (obj.status or {}).health or {}
return { status = health.status or "Progressing", message = health.message }
