name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  test:
    uses: ./.github/workflows/test.yaml
  release:
    needs: test
    permissions:
      contents: write
      packages: write
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      - name: Push the image, the charts and the Flux artifact
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          make push SYSTEMS=linux,darwin,windows VERSION="${GITHUB_REF_NAME#v}" REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          find dist -type f -not -path 'dist/kustomize/*' -print0 | xargs -0 gh release create "$GITHUB_REF_NAME" --generate-notes
