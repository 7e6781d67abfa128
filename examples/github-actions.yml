# Plan, wait for signed approvals, run, and keep the evidence. Copy it to .github/workflows/.
# The repository holds the runbook, nbgate.toml, allowed_signers, and a requirements.txt that installs nbgate.
name: change

on:
  workflow_dispatch:
    inputs:
      runbook:
        description: The runbook's path
        required: true
      parameters:
        description: Parameters, as YAML
        default: "{}"
      ticket:
        required: true

permissions:
  contents: read

# Inputs go through the environment, so that none of them is read as shell code.
env:
  RUNBOOK: ${{ inputs.runbook }}
  PARAMETERS: ${{ inputs.parameters }}
  NBGATE_TICKET: ${{ inputs.ticket }}
  NBGATE_ON_BEHALF_OF: ${{ github.actor }}

jobs:
  plan:
    runs-on: ubuntu-latest
    environment: production # Allow it only on the protected branch.
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.12" }
      - run: pip install -r requirements.txt
      - name: File the request
        env:
          NBGATE_LEDGER: ${{ secrets.NBGATE_LEDGER }}
          NBGATE_RUNNER_KEY: ${{ secrets.NBGATE_RUNNER_KEY }}
          SIGNING_KEY: ${{ secrets.NBGATE_SIGNING_KEY }}
        run: |
          (umask 077; printf '%s\n' "$SIGNING_KEY" > "$RUNNER_TEMP/key")
          nbgate plan "$RUNBOOK" -y "$PARAMETERS" --key "$RUNNER_TEMP/key"

  # Approvers run `nbgate approve ID --key FILE` on their own machines meanwhile.
  run:
    needs: plan
    runs-on: ubuntu-latest
    environment: production
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.12" }
      - run: pip install -r requirements.txt
      - name: Wait for the approvals, and run
        env:
          NBGATE_LEDGER: ${{ secrets.NBGATE_LEDGER }}
          NBGATE_RUNNER_KEY: ${{ secrets.NBGATE_RUNNER_KEY }}
          SIGNING_KEY: ${{ secrets.NBGATE_SIGNING_KEY }}
          NBGATE_HOME: ${{ runner.temp }}/nbgate
        run: |
          (umask 077; printf '%s\n' "$SIGNING_KEY" > "$RUNNER_TEMP/key")
          nbgate run "$RUNBOOK" -y "$PARAMETERS" --key "$RUNNER_TEMP/key" --wait 4h \
            -o evidence/run.ipynb --junit evidence/junit.xml --summary "$GITHUB_STEP_SUMMARY"
      - name: Keep the evidence, and any result that did not reach the ledger
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: evidence
          path: |
            evidence
            ${{ runner.temp }}/nbgate/spool
