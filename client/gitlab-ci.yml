# One job, `plan-reviewer`: previews for a merge request, plans for the default branch, and a drift check on a schedule.
# To sign in to a cloud, give that job a `before_script` in your own .gitlab-ci.yml.
spec:
  inputs:
    url:
      description: The server's address, such as https://reviewer.example.com.
    source:
      description: The git address of Plan Reviewer's repository, with @ and a tag or commit.
    image:
      description: An image with the engine, in the very version that the worker has. Alpine, or one with Python 3.11 and git.
    args:
      description: More arguments for `reviewer run`, such as `--only 'prod/*'`.
      default: ""
    job:
      description: The job's name, for a pipeline that includes this once for each cloud role.
      default: plan-reviewer
    stage:
      default: test
---
"$[[ inputs.job ]]":
  stage: $[[ inputs.stage ]]
  image:
    name: $[[ inputs.image ]]
    entrypoint: [""]
  # A newer commit takes over. Ending a job never stops an apply, which runs on a worker.
  interruptible: true
  id_tokens:
    REVIEWER_ID_TOKEN:
      aud: $[[ inputs.url ]]
  variables:
    REVIEWER_URL: $[[ inputs.url ]]
    PLAN_REVIEWER_SOURCE: $[[ inputs.source ]]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - if ! command -v python3 >/dev/null || ! command -v git >/dev/null; then apk add --no-cache --quiet git python3; fi
    - tools="$(mktemp -d)"
    - python3 -m venv "$tools"
    - '"$tools/bin/pip" install --quiet --disable-pip-version-check --no-compile "git+$PLAN_REVIEWER_SOURCE#subdirectory=client"'
    - if [ "$CI_PIPELINE_SOURCE" = schedule ]; then set -- --drift-only; else set --; fi
    - |
      "$tools/bin/reviewer" run "$@" $[[ inputs.args ]]
