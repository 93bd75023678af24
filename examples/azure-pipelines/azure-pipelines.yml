# Previews on a pull request, plans after the merge, and a daily drift check. The stacks are in reviewer.toml.
# The job ends when the plans are sent, so it fits the 60 minutes of a free agent however long people take.
# The variable group plan-reviewer holds REVIEWER_URL, PLAN_REVIEWER_GIT_URL and the secret REVIEWER_TOKEN.

trigger: [main]
pr: [main] # In Azure Repos, a build validation policy on the branch does this instead.
schedules:
  - cron: "17 5 * * *"
    branches:
      include: [main]
    always: true # Drift needs no commit.

variables:
  - group: plan-reviewer

pool:
  vmImage: ubuntu-24.04

steps:
  - checkout: self
    fetchDepth: 0 # A plan's authors are in the history.

  # Sign in to your cloud here, with a role that can read. Only the worker needs to write.

  - task: TerraformInstaller@1 # From Microsoft DevLabs' Terraform extension.
    inputs:
      terraformVersion: 1.15.5 # The worker needs this very version.
  - bash: pipx install "git+$PLAN_REVIEWER_GIT_URL#subdirectory=client"
    displayName: Install the client
  - bash: |
      if [ "$BUILD_REASON" = Schedule ]; then
        reviewer run --drift-only
      else
        reviewer run --drift-gate
      fi
    displayName: Plan and send
    env:
      REVIEWER_TOKEN: $(REVIEWER_TOKEN) # A secret reaches a script only when it is mapped.
