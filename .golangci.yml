version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - gocyclo
    - gosec
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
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
      - path: ^(test|hack|test/golden|docs/examples)/|_test\.go$
        linters: [gosec]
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
