# Removes the locks of dead runs every ten minutes, so that plain Terraform gets in again after a lost runner.
name: Reap dead locks
on:
  schedule:
    - cron: "*/10 * * * *"
  workflow_dispatch:
permissions:
  id-token: write
concurrency: lockd-reap
jobs:
  reap:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - run: go install github.com/lockd/lockd/cmd/lockd@main
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.LOCKD_REAP_ROLE }}
          aws-region: us-east-1
      - run: lockd reap s3://acme-state
