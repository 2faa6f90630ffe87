version: 2
project_name: revert

# The go command stamps the tag into the program, which is what revert version prints.
builds:
  - main: ./cmd/revert
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=auto]
    ldflags: [-s -w]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: [LICENSE, README.md]

checksum:
  name_template: checksums.txt

sboms:
  - artifacts: archive

# Keyless, as the release workflow. The checksums vouch for every archive and SBOM.
signs:
  - cmd: cosign
    artifacts: checksum
    signature: ${artifact}.sigstore.json
    args: [sign-blob, "--bundle=${signature}", --yes, "${artifact}"]

# The manifest is written to dist/krew, to be submitted to an index.
krews:
  - name: revert
    homepage: https://github.com/canary-revert/revert
    short_description: Hand back a Flagger Canary's application
    description: |
      Previews, runs and follows the removal of Flagger Canaries. Each application
      keeps its address and its last promoted revision, and drops no request.
    skip_upload: true
    repository: {owner: canary-revert, name: krew-index}

release:
  github: {owner: canary-revert, name: revert}
