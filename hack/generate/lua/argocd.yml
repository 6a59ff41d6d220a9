# What Argo CD gives a script.
base: lua51
globals:
  obj:
    any: true
