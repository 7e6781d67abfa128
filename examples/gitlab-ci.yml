# Plan, wait for signed approvals, run, and keep the evidence. Start the pipeline by hand, with the variables below.
# Set as protected CI/CD variables: NBGATE_LEDGER, and, of type File, NBGATE_RUNNER_KEY and NBGATE_KEY.
stages: [plan, run]

variables:
  RUNBOOK: { value: "", description: "The runbook's path" }
  PARAMETERS: { value: "{}", description: "Parameters, as YAML" }
  NBGATE_TICKET: { value: "", description: "The change's ticket" }
  NBGATE_ON_BEHALF_OF: $GITLAB_USER_LOGIN
  NBGATE_HOME: $CI_PROJECT_DIR/.nbgate

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "web" && $CI_COMMIT_REF_PROTECTED == "true"

default:
  image: python:3.12
  before_script:
    - pip install -r requirements.txt
    - chmod 600 "$NBGATE_KEY" "$NBGATE_RUNNER_KEY"

plan:
  stage: plan
  script:
    - nbgate plan "$RUNBOOK" -y "$PARAMETERS"

# Approvers run `nbgate approve ID --key FILE` on their own machines meanwhile.
run:
  stage: run
  timeout: 5h
  script:
    - nbgate run "$RUNBOOK" -y "$PARAMETERS" --wait 4h -o evidence/run.ipynb --junit evidence/junit.xml
  artifacts:
    when: always
    paths: [evidence, .nbgate/spool]
    reports:
      junit: evidence/junit.xml
