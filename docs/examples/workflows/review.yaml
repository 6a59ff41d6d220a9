# Comments on a pull request with what merging it will do, and fails it on a restart, an outage or a loss of data.
# The repository variables PLUGIN_URL and PLUGIN_SHA256 name your build of kubectl-restate for linux_amd64.
name: Review
on: pull_request
permissions:
  contents: read
  pull-requests: write
jobs:
  plan:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Install the plugin
        env:
          URL: ${{ vars.PLUGIN_URL }}
          SHA256: ${{ vars.PLUGIN_SHA256 }}
        run: |
          curl --fail --location --output "$RUNNER_TEMP/kubectl-restate" "$URL"
          echo "$SHA256  $RUNNER_TEMP/kubectl-restate" | sha256sum --check
          chmod +x "$RUNNER_TEMP/kubectl-restate"
          echo "$RUNNER_TEMP" >>"$GITHUB_PATH"
      - name: Plan
        run: kubectl-restate plan "origin/$GITHUB_BASE_REF" . --fail-on restart,outage,data-loss -o markdown >>review.md 2>&1
      - name: Compare CRDs
        if: ${{ !cancelled() && hashFiles('crds/**') != '' }}
        run: kubectl-restate crd diff "origin/$GITHUB_BASE_REF" crds -o markdown >>review.md
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --body-file review.md --edit-last --create-if-none
