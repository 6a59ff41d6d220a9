-- A record has no health of its own: its RestateDeployment reports any trouble.
local status = obj.status or {}
return { status = "Healthy", message = status.state }
