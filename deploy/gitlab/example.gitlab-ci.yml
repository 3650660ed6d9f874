# A pipeline that needs no daemon. The root module keeps the backend that it has.
include:
  - local: ci/setup.gitlab-ci.yml # a copy of the file beside this one

apply:
  variables:
    LOCKD_JOB_SOFT_TIMEOUT: 15m
    LOCKD_JOB_TIMEOUT: 20m
  timeout: 25m
  # GitLab's own stop kills Terraform's providers, so a new commit must not cause one.
  interruptible: false
  script:
    - !reference [.lockd-setup, script]
    - terraform init -input=false
    - terraform apply -input=false -auto-approve
