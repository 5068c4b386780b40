# Measures the newest release of two toolchains every night, in three shards each. A job fails if
# anything differs from the last accepted run, and its summary lists the new, fixed and unchanged
# findings. Copy this file to .github/workflows/, and set the repository variables OPGAUGE_GIT and
# OPGAUGE_REV to the URL and the commit of the opgauge to build.
name: opgauge nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Accept tonight's changes, and compare with this run from now on
        type: boolean

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    outputs:
      ort: ${{ steps.newest.outputs.ort }}
      mnn: ${{ steps.newest.outputs.mnn }}
    steps:
      - uses: actions/cache@v6
        id: cache
        with:
          path: tool
          key: opgauge-tool-${{ vars.OPGAUGE_REV }}
      - if: steps.cache.outputs.cache-hit != 'true'
        env:
          GIT: ${{ vars.OPGAUGE_GIT }}
          REV: ${{ vars.OPGAUGE_REV }}
        run: cargo install --locked --no-default-features --root tool --git "$GIT" --rev "$REV" opgauge
      - uses: actions/upload-artifact@v7
        with:
          name: opgauge
          path: tool/bin/opgauge
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      # Once for all shards, which could not be merged if a release came out between them.
      - name: Find the newest releases
        id: newest
        run: |
          for name in ort mnn; do
            version=$(tool/bin/opgauge backends releases "$name" | tail -n 1)
            echo "$name=$name@$version" >> "$GITHUB_OUTPUT"
          done

  measure:
    needs: build
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        toolchain: [ort, mnn]
        shard: [1, 2, 3]
    env:
      TOOLCHAIN: ${{ needs.build.outputs[matrix.toolchain] }}
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: opgauge
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: actions/cache/restore@v6
        with:
          path: accepted
          key: accepted-${{ matrix.toolchain }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: accepted-${{ matrix.toolchain }}-
      # Here the baseline only says what to measure again. The merged run is held to it below.
      - run: |
          chmod +x opgauge
          ./opgauge backends install "$TOOLCHAIN"
          gate=(--check)
          [ ! -f accepted/baseline.toml ] || gate=(--baseline accepted/baseline.toml)
          ./opgauge run --backend "$TOOLCHAIN" --shard "$SHARD/3" --out "out/$SHARD" "${gate[@]}" || [ $? = 1 ]
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.toolchain }}-${{ matrix.shard }}
          path: out

  compare:
    needs: measure
    # A shard that failed must be reported as missing, not make this job be skipped.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        toolchain: [ort, mnn]
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: opgauge
      # Each artifact holds its own folder, as the action makes none when only one matches.
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-${{ matrix.toolchain }}-*
          merge-multiple: true
          path: shards
      - uses: actions/cache/restore@v6
        with:
          path: accepted
          key: accepted-${{ matrix.toolchain }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: accepted-${{ matrix.toolchain }}-
      - name: Merge the shards
        run: |
          chmod +x opgauge
          ./opgauge report shards/* --out tonight
      - name: List the new, fixed and unchanged findings
        run: |
          if [ -d accepted ]; then
            ./opgauge diff accepted tonight --markdown >> "$GITHUB_STEP_SUMMARY" || [ $? = 1 ]
          else
            echo "::warning::There is no earlier run to compare with."
          fi
      - name: Hold it to the baseline
        if: ${{ !inputs.accept && hashFiles('accepted/baseline.toml') != '' }}
        run: ./opgauge report shards/* --out tonight --baseline accepted/baseline.toml
      - name: Bless it
        if: ${{ inputs.accept || hashFiles('accepted/baseline.toml') == '' }}
        run: |
          mkdir -p accepted
          ./opgauge report shards/* --out tonight --baseline accepted/baseline.toml --bless
      - name: Accept this run
        run: cp tonight/results.json accepted/
      - uses: actions/cache/save@v6
        with:
          path: accepted
          key: accepted-${{ matrix.toolchain }}-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: report-${{ matrix.toolchain }}
          path: tonight
