# A speculative plan for each environment on a merge request. After the merge: dev, then qa, then prod.
# A pipeline schedule on the default branch checks for drift.
# It needs the CI/CD variables REVIEWER_URL, PLAN_REVIEWER_GIT_URL and, masked, REVIEWER_TOKEN.

stages: [check, dev, qa, prod]

.terraform:
  image:
    name: hashicorp/terraform:1.15.5 # The worker needs this very version.
    entrypoint: [""]
  # A newer commit takes over. Ending a job never stops an apply, which runs on the worker.
  # These jobs plan with -lock=false, since a plan that is killed would leave the state locked.
  interruptible: true
  before_script:
    - apk add --no-cache git python3
    - python3 -m venv /opt/reviewer
    - /opt/reviewer/bin/pip install --quiet "git+$PLAN_REVIEWER_GIT_URL"
    - export PATH="$PATH:/opt/reviewer/bin"
    # Sign in to your cloud here, with a role that can read. Only the worker needs to write.
    - cd infra
    - terraform init -input=false -backend-config="environments/$ENVIRONMENT.tfbackend"

.each-environment:
  extends: .terraform
  stage: check
  parallel:
    matrix:
      - ENVIRONMENT: [dev, qa, prod]

.deploy:
  extends: .terraform
  timeout: 3h
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE != "schedule"
  script:
    - reviewer drift --stack "$ENVIRONMENT/app" --allow-unapplied -- -lock=false -var-file="environments/$ENVIRONMENT.tfvars"
    - terraform plan -input=false -lock=false -var-file="environments/$ENVIRONMENT.tfvars" -out=tfplan
    - reviewer submit tfplan --stack "$ENVIRONMENT/app" --wait --timeout 10000

preview:
  extends: .each-environment
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - terraform plan -input=false -lock=false -var-file="environments/$ENVIRONMENT.tfvars" -out=tfplan
    - reviewer submit tfplan --stack "$ENVIRONMENT/app" --speculative

drift:
  extends: .each-environment
  interruptible: false
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - reviewer drift --stack "$ENVIRONMENT/app" -- -lock=false -var-file="environments/$ENVIRONMENT.tfvars"

dev:
  extends: .deploy
  stage: dev
  variables:
    ENVIRONMENT: dev

qa:
  extends: .deploy
  stage: qa
  variables:
    ENVIRONMENT: qa

prod:
  extends: .deploy
  stage: prod
  variables:
    ENVIRONMENT: prod
