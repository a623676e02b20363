name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        target: [test THOROUGH=1, lint]
    name: make ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # Ubuntu forbids the user namespaces in which the specs run sshd and the archive's bare root.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # tools/deps finds the runner's own conda, for Kubernetes and the linters.
      - run: make ${{ matrix.target }}
