# A speculative plan for each environment on a pull request. After the merge: dev, then qa, then prod.
name: Terraform

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

# A newer commit takes over. Ending a job never stops an apply, which runs on the worker.
# These jobs plan with -lock=false, since a plan that is killed would leave the state locked.
concurrency:
  group: terraform-${{ github.ref }}
  cancel-in-progress: true

jobs:
  preview:
    # A fork's pull request gets no secrets.
    if: github.event_name == 'pull_request' && !github.event.pull_request.head.repo.fork
    strategy:
      fail-fast: false
      matrix:
        environment: [dev, qa, prod]
    uses: ./.github/workflows/environment.yml
    with:
      environment: ${{ matrix.environment }}
      task: preview
    secrets: inherit

  dev:
    if: github.event_name == 'push'
    uses: ./.github/workflows/environment.yml
    with:
      environment: dev
      task: deploy
    secrets: inherit

  qa:
    needs: dev
    uses: ./.github/workflows/environment.yml
    with:
      environment: qa
      task: deploy
    secrets: inherit

  prod:
    needs: qa
    uses: ./.github/workflows/environment.yml
    with:
      environment: prod
      task: deploy
    secrets: inherit
