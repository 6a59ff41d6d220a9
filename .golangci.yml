version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - gocyclo
    - gosec
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    # Imports point one way: cmd, controllers, internal, api. docs/architecture.md explains the layers.
    depguard:
      rules:
        api:
          files: ["${config-path}/api/**"]
          deny:
            - {pkg: github.com/restate-gitops/restate-operator/internal, desc: users import api}
            - {pkg: github.com/restate-gitops/restate-operator/controllers, desc: users import api}
        internal:
          files: ["${config-path}/internal/**"]
          deny:
            - {pkg: github.com/restate-gitops/restate-operator/controllers, desc: internal serves the controllers}
        operator:
          files:
            - "${config-path}/internal/**"
            - "${config-path}/controllers/**"
            - "${config-path}/cmd/restate-operator/**"
            - "!${config-path}/internal/plugin/**"
          deny:
            - {pkg: github.com/restate-gitops/restate-operator/internal/plugin, desc: only kubectl-restate uses it}
        product:
          files: ["${config-path}/{api,cmd,controllers,internal}/**", "!$test"]
          deny:
            - {pkg: github.com/restate-gitops/restate-operator/test, desc: it is for tests}
        decisions:
          files: ["${config-path}/internal/{backup,cloudenv,cluster,deployment}/**", "!$test"]
          deny:
            - {pkg: context, desc: a decision or a builder waits for nothing}
            - {pkg: net/http, desc: a decision or a builder makes no request}
            - {pkg: k8s.io/client-go, desc: a decision or a builder holds no client}
            - {pkg: sigs.k8s.io/controller-runtime, desc: "a decision or a builder holds no client, and says kube.Object"}
            - {pkg: github.com/restate-gitops/restate-operator/internal/reconciler$, desc: return a result and actions}
            - {pkg: github.com/restate-gitops/restate-operator/internal/reconciler/apply, desc: return an action}
            - {pkg: github.com/restate-gitops/restate-operator/internal/reconciler/events, desc: return an action}
            - {pkg: github.com/restate-gitops/restate-operator/internal/reconciler/cache, desc: take what was observed}
            - {pkg: github.com/restate-gitops/restate-operator/internal/restate/admin, desc: take what was observed}
            - {pkg: github.com/restate-gitops/restate-operator/internal/restate/node, desc: take what was observed}
            - {pkg: github.com/restate-gitops/restate-operator/internal/restate/observer, desc: take what was observed}
    gocyclo:
      min-complexity: 22
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments:
            - allowedPackages: [github.com/restate-gitops/restate-operator/test/harness]
    staticcheck:
      dot-import-whitelist: [github.com/restate-gitops/restate-operator/test/harness]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Starting programs, and reading and serving files, is what these are for.
      - path: ^(test|hack|docs/examples)/|_test\.go$
        linters: [gosec]
      # A row of a table, or a manifest, reads best on one line.
      - path: ^test/|_test\.go$
        linters: [lll]
      # A marker cannot be wrapped.
      - source: "^\\s*// \\+(kubebuilder|k8s):"
        linters: [lll]
      # The reasons are explained once, in docs/reasons.md.
      - path: api/meta/reasons.go
        linters: [gosec]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/restate-gitops]
