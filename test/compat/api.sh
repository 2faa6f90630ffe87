#!/usr/bin/env bash
# Fails if a package under pkg has gone since the last release, or has changed in a way that could break a caller.
set -euo pipefail
cd "$(dirname "$0")/../.."

released=$(go run ./test/cmd/cluster-tools released)
apidiff=$(go tool -modfile=tools/apidiff/go.mod -n apidiff)
packages=$(go list -m)/pkg
api=$(mktemp)
trap 'rm -f "$api"' EXIT

(cd "$released" && "$apidiff" -m -w "$api" "$packages")
# apidiff exits with 0 whatever it finds.
changes=$("$apidiff" -m -incompatible "$api" "$packages")
if [[ -n $changes ]]; then
  printf 'pkg is not compatible with the last release:\n%s\n' "$changes" >&2
  exit 1
fi
echo "pkg is compatible with the last release"
