name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write
  id-token: write

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
      - name: The chart must name this version's image
        run: 'grep -x "appVersion: ${GITHUB_REF_NAME#v}" charts/revert/Chart.yaml'
      - uses: sigstore/cosign-installer@v3
      - uses: anchore/sbom-action/download-syft@v0
      - uses: goreleaser/goreleaser-action@v6
        with:
          args: release --clean
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - name: Push and sign the image
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          IMAGE=ghcr.io/$GITHUB_REPOSITORY:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GITHUB_TOKEN"
          for arch in amd64 arm64; do
            make image ARCH="$arch" IMAGE="$IMAGE-$arch"
            docker load --input bin/revert.tar
            docker push "$IMAGE-$arch"
          done
          docker manifest create "$IMAGE" "$IMAGE-amd64" "$IMAGE-arm64"
          cosign sign --yes "$IMAGE@$(docker manifest push "$IMAGE" | tail -n 1)"
