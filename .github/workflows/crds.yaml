name: CRDs
on:
  pull_request:
    paths: [crd/**]
permissions:
  contents: read
jobs:
  diff:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Compare the CRDs with those of the base branch
        shell: bash
        run: go run ./cmd/kubectl-restate crd diff "origin/$GITHUB_BASE_REF" crd -o markdown | tee -a "$GITHUB_STEP_SUMMARY"
