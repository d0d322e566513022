name: Newest JAX

on:
  schedule:
    - cron: "23 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
      - run: pip install nox
      - run: nox -s newest -- --json results.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results
          path: results.json
