name: tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # the row `latest` pins no RL library, so this meets their new releases

permissions:
  contents: read

env:
  WANDB_ERROR_REPORTING: "false"
  RAY_USAGE_STATS_ENABLED: "0"
  UV_TORCH_BACKEND: cpu

jobs:
  rows:
    runs-on: ubuntu-latest
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: |
          pipx install tox && pipx inject tox tox-uv
          { tox list -d --no-desc; echo git; } | jq -Rrsc '"names=\(split("\n")[:-1])"' >>"$GITHUB_OUTPUT"

  tox:
    needs: rows
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        row: ${{ fromJSON(needs.rows.outputs.names) }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.10
            3.13
            3.14
            3.15
            3.11
      - uses: actions/setup-node@v4
        if: matrix.row == 'lint'
        with:
          node-version: 22
      - run: sudo apt-get update -q && sudo apt-get install -qy libegl1 libglu1-mesa libosmesa6 swig
      - run: pip install tox tox-uv
      - run: tox run -e "$ROW"
        env:
          ROW: ${{ matrix.row }}
