# A workflow for a runner that has lockd and Terraform, and can reach the daemon.
name: Apply
on:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  apply:
    runs-on: self-hosted
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v4
      - uses: lockd/lockd/deploy/action@main
        with:
          addr: ${{ vars.LOCKD_ADDR }}
          token: ${{ secrets.LOCKD_TOKEN }}
          name: prod/network
          soft-timeout-minutes: 15
          timeout-minutes: 20
          working-directory: network
          run: |
            terraform init -input=false
            terraform apply -input=false -auto-approve
