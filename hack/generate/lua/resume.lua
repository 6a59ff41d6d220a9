local annotations = obj.metadata.annotations or {}
annotations["restate.dev/reconcile"] = nil
-- An empty table would be encoded as a list.
obj.metadata.annotations = next(annotations) and annotations or nil
return obj
