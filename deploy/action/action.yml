name: lockd run
description: Run a script with locks that free themselves, and stop it gently before the job's timeout kills it
branding:
  icon: lock
  color: gray-dark
inputs:
  name:
    description: A lease on the daemon to hold as well, such as prod/network. Without it, each state's own lock is used.
  run:
    description: The script to run, with bash -eo pipefail
    required: true
  soft-timeout-minutes:
    description: Stop the script gently after this long, waiting included. The default is a quarter before timeout-minutes.
  timeout-minutes:
    description: Kill the script after this long, waiting included. Keep it below the job's own timeout-minutes.
  grace-minutes:
    description: Kill the script this long after a stop began
  wait-minutes:
    description: How long to queue for the lock; 0 for not at all. The default is until the soft timeout.
  working-directory:
    description: Where the script runs
    default: .
  shared:
    description: true to run beside other shared runs; for plans
  operation:
    description: What the run does, such as plan or apply, for those who wait
  reason:
    description: Why it runs, for those who wait
  addr:
    description: The daemon's URL. The default is LOCKD_ADDR.
  token:
    description: The credential for the daemon. The default is LOCKD_TOKEN.
runs:
  using: composite
  steps:
    # The runner signals only a step's first process, so lockd must take its place.
    - run: exec bash "$GITHUB_ACTION_PATH/run.sh"
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # An input that was pasted into a script would run as code.
      env:
        ACTION_INPUT_NAME: ${{ inputs.name }}
        ACTION_INPUT_RUN: ${{ inputs.run }}
        ACTION_INPUT_SOFT_TIMEOUT: ${{ inputs.soft-timeout-minutes }}
        ACTION_INPUT_TIMEOUT: ${{ inputs.timeout-minutes }}
        ACTION_INPUT_GRACE: ${{ inputs.grace-minutes }}
        ACTION_INPUT_WAIT: ${{ inputs.wait-minutes }}
        ACTION_INPUT_SHARED: ${{ inputs.shared }}
        ACTION_INPUT_OPERATION: ${{ inputs.operation }}
        ACTION_INPUT_REASON: ${{ inputs.reason }}
        ACTION_INPUT_ADDR: ${{ inputs.addr }}
        ACTION_INPUT_TOKEN: ${{ inputs.token }}
