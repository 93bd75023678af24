#!/bin/sh
# Writes trivy.sarif.gz and checkov.sarif.gz anew. They are by Trivy 0.70.0 and Checkov 3.2.489, both from conda-forge.
# Run it offline, with both on PATH: python -m tests.loopback sh tests/reports/scan.sh
set -eu
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cp -r "$here/scanned" "$work/scanned"
cd "$work/scanned"
export HOME="$work"
trivy config --quiet --skip-check-update --skip-version-check --disable-telemetry --format sarif --output ../trivy.sarif .
checkov --directory . --framework terraform --skip-download --soft-fail --output sarif --output-file-path .. > /dev/null
sed "s|$work||" ../trivy.sarif | gzip -n9 > "$here/trivy.sarif.gz"
gzip -n9 < ../results_sarif.sarif > "$here/checkov.sarif.gz"
