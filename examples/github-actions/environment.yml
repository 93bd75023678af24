# One task for one environment. It needs the variables REVIEWER_URL and PLAN_REVIEWER_GIT_URL, and the secret
# REVIEWER_TOKEN.
name: Environment

on:
  workflow_call:
    inputs:
      environment:
        type: string
        required: true
      task:
        description: preview, deploy or drift
        type: string
        required: true
    secrets:
      REVIEWER_TOKEN:
        required: true

jobs:
  run:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    defaults:
      run:
        working-directory: infra
    env:
      ENVIRONMENT: ${{ inputs.environment }}
      PLAN_REVIEWER_GIT_URL: ${{ vars.PLAN_REVIEWER_GIT_URL }}
      REVIEWER_URL: ${{ vars.REVIEWER_URL }}
      REVIEWER_TOKEN: ${{ secrets.REVIEWER_TOKEN }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # `submit` finds a plan's authors in the history.
      - uses: hashicorp/setup-terraform@v3
        with:
          terraform_version: 1.15.5 # The worker needs this very version.
          terraform_wrapper: false # The wrapper alters output and exit codes.
      - name: Install Plan Reviewer
        run: pipx install "git+$PLAN_REVIEWER_GIT_URL"

      # Sign in to your cloud here, with a role that can read. Only the worker needs to write.

      - name: Initialise
        run: terraform init -input=false -backend-config="environments/$ENVIRONMENT.tfbackend"

      - name: Preview
        if: inputs.task == 'preview'
        run: |
          terraform plan -input=false -lock=false -var-file="environments/$ENVIRONMENT.tfvars" -out=tfplan
          reviewer submit tfplan --stack "$ENVIRONMENT/app" --speculative

      - name: Deploy
        if: inputs.task == 'deploy'
        run: |
          reviewer drift --stack "$ENVIRONMENT/app" --allow-unapplied -- -lock=false -var-file="environments/$ENVIRONMENT.tfvars"
          terraform plan -input=false -lock=false -var-file="environments/$ENVIRONMENT.tfvars" -out=tfplan
          reviewer submit tfplan --stack "$ENVIRONMENT/app" --wait --timeout 20000

      - name: Check for drift
        if: inputs.task == 'drift'
        run: reviewer drift --stack "$ENVIRONMENT/app" -- -lock=false -var-file="environments/$ENVIRONMENT.tfvars"
