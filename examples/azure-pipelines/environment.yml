# One task for one environment. TerraformInstaller comes with Microsoft DevLabs' Terraform extension.

parameters:
  - name: environment
    type: string
  - name: task
    type: string
    values: [preview, deploy, drift]

jobs:
  - job: ${{ parameters.task }}_${{ parameters.environment }}
    pool:
      vmImage: ubuntu-24.04
    timeoutInMinutes: 360
    steps:
      - checkout: self
        fetchDepth: 0 # `submit` finds a plan's authors in the history.
      - task: TerraformInstaller@1
        inputs:
          terraformVersion: 1.15.5 # The worker needs this very version.
      - bash: pipx install "git+$PLAN_REVIEWER_GIT_URL"
        displayName: Install Plan Reviewer

      # Sign in to your cloud here, with a role that can read. Only the worker needs to write.

      - bash: |
          set -eu
          terraform init -input=false -backend-config="environments/$ENVIRONMENT.tfbackend"
          case $TASK in
            preview)
              terraform plan -input=false -lock=false -var-file="environments/$ENVIRONMENT.tfvars" -out=tfplan
              reviewer submit tfplan --stack "$ENVIRONMENT/app" --speculative
              ;;
            deploy)
              reviewer drift --stack "$ENVIRONMENT/app" --allow-unapplied -- -lock=false -var-file="environments/$ENVIRONMENT.tfvars"
              terraform plan -input=false -lock=false -var-file="environments/$ENVIRONMENT.tfvars" -out=tfplan
              reviewer submit tfplan --stack "$ENVIRONMENT/app" --wait --timeout 20000
              ;;
            drift)
              reviewer drift --stack "$ENVIRONMENT/app" -- -lock=false -var-file="environments/$ENVIRONMENT.tfvars"
              ;;
          esac
        displayName: ${{ parameters.task }} ${{ parameters.environment }}
        workingDirectory: infra
        env:
          ENVIRONMENT: ${{ parameters.environment }}
          TASK: ${{ parameters.task }}
          REVIEWER_TOKEN: $(REVIEWER_TOKEN) # A secret reaches a script only when it is mapped.
