obj.metadata.annotations = obj.metadata.annotations or {}
obj.metadata.annotations["restate.dev/reconcile"] = "disabled"
return obj
