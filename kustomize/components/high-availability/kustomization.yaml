# A leader and a warm standby, on different nodes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - budget.yaml
replicas:
  - name: restate-operator
    count: 2
patches:
  - target:
      kind: Deployment
      name: restate-operator
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: LEADER_ELECT
          value: "true"
      - op: add
        path: /spec/template/spec/topologySpreadConstraints
        value:
          - maxSkew: 1
            topologyKey: kubernetes.io/hostname
            whenUnsatisfiable: ScheduleAnyway
            labelSelector:
              matchLabels:
                app: restate-operator
