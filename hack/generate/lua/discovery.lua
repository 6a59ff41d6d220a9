local annotations = obj.metadata.annotations or {}
local suspended = annotations["restate.dev/reconcile"] == "disabled"
return {
  suspend = { disabled = suspended, displayName = "Suspend", iconClass = "fa fa-fw fa-pause" },
  resume = { disabled = not suspended, displayName = "Resume", iconClass = "fa fa-fw fa-play" },
  reconcile = { disabled = suspended, displayName = "Reconcile", iconClass = "fa fa-fw fa-redo" },
}
