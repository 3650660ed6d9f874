# A workflow for a hosted runner. It needs no daemon, and the root module keeps the backend that it has.
name: Apply
on:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  apply:
    runs-on: ubuntu-latest
    timeout-minutes: 25
    steps:
      - uses: lockd/lockd/deploy/setup@main
        with:
          soft-timeout: 15m
          timeout: 20m
      - uses: actions/checkout@v4
      - uses: hashicorp/setup-terraform@v3
      - run: terraform init -input=false
      - run: terraform apply -input=false -auto-approve
