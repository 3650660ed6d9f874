# Jobs for a runner or an image that has lockd and Terraform.
# Set LOCKD_ADDR, and LOCKD_TOKEN as a masked variable, in the project's CI/CD settings.
.lockd:
  # Each limit ends before the next: a gentle stop, then lockd's kill, then GitLab's.
  variables:
    LOCKD_SOFT_TIMEOUT: 15m
    LOCKD_TIMEOUT: 20m
  timeout: 25m
  # GitLab's own stop kills Terraform's providers, so a new commit must not cause one.
  interruptible: false

apply:
  extends: .lockd
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    # One run for both commands, so that the timeouts cover the whole job.
    - lockd run prod/network -- sh -ec 'terraform init -input=false; terraform apply -input=false -auto-approve'
