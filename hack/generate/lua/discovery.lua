local annotations = obj.metadata.annotations or {}
local suspended = annotations["restate.dev/reconcile"] == "disabled"
local actions = {
  suspend = { disabled = suspended, displayName = "Suspend", iconClass = "fa fa-fw fa-pause" },
  resume = { disabled = not suspended, displayName = "Resume", iconClass = "fa fa-fw fa-play" },
  reconcile = { disabled = suspended, displayName = "Reconcile", iconClass = "fa fa-fw fa-redo" },
}
if obj.kind == "RestateDeployment" then
  local phase = ((obj.status or {}).rollout or {}).phase
  actions.approve = { disabled = phase ~= "AwaitingApproval", displayName = "Approve", iconClass = "fa fa-fw fa-check" }
  -- A move that has stopped has no phase, so a retry is offered at any time.
  actions.retry = { disabled = suspended, displayName = "Retry", iconClass = "fa fa-fw fa-undo" }
  local hasWayBack = #((obj.status or {}).versions or {}) > 1 and phase ~= "RolledBack"
  actions.abort = { disabled = suspended or not hasWayBack, displayName = "Abort", iconClass = "fa fa-fw fa-stop" }
  actions.promote = {
    disabled = suspended or phase ~= "Analyzing",
    displayName = "Promote",
    iconClass = "fa fa-fw fa-forward",
  }
end
return actions
