name: CI

on:
  pull_request:
  push:
    branches: [main]
  # The release workflow runs this first.
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      # Debian 12, whose etcd, Prometheus and Chromium the tests are run with.
      image: docker.io/library/rust:1.95-bookworm
      # The test of the image runs buildah and bubblewrap, which create namespaces.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          generate-run-shell: false
      # The checkout belongs to the runner's user, and the container runs as root.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - run: .ci/run

  # scripts/package leaves out the Dockerfile's first stage, so only this job builds it.
  dockerfile:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --tag daemonset-exporter .
      - run: docker run --rm --read-only --network none daemonset-exporter --version
