# Runs the provider-neutral live tests on a real kind cluster.
name: kind

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: kind-${{ github.ref }}
  cancel-in-progress: true

jobs:
  live-tests:
    # Two jobs at once need 3 CPUs and 11 GiB. A public repository's runner has 4 and 16 GB. A private
    # one's is smaller: name a larger runner in the repository variable KIND_RUNNER.
    runs-on: ${{ vars.KIND_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # Only 14 GB are promised. The 8 GiB workload image is held by Docker, by the worker, and for a
      # while as the archive that kind loads; the node's and the charts' images take 5 GiB more.
      - name: Make room for the images
        if: runner.environment == 'github-hosted'
        run: |
          sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /usr/share/swift \
            /opt/hostedtoolcache/CodeQL
          docker image prune --all --force
          df -h / "$RUNNER_TEMP"

      - name: Raise inotify's limits, which all the nodes share
        run: sudo sysctl fs.inotify.max_user_watches=524288 fs.inotify.max_user_instances=512

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Run the tests
        run: >-
          scripts/test --full --provider kind --verbose --durations 10
          --basetemp "$RUNNER_TEMP/tests" --junitxml "$RUNNER_TEMP/junit.xml"

      # A cluster's own folder, with its login, is not among these.
      - name: Keep the verdicts and the logs
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: kind
          path: |
            ${{ runner.temp }}/junit.xml
            ${{ runner.temp }}/tests/devkit0/verdicts
            ${{ runner.temp }}/tests/devkit0/failures
            ${{ runner.temp }}/tests/devkit0/runs/*/logs
