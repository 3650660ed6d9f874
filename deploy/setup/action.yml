name: Set up lockd
description: Give every Terraform, OpenTofu and Pulumi of the job a lock that frees itself when the run dies
branding:
  icon: lock
  color: gray-dark
inputs:
  soft-timeout:
    description: Stop gently whatever still runs this long after this step, such as 15m. The default is a quarter before timeout.
  timeout:
    description: Kill whatever still runs this long after this step, such as 20m. Keep it below the job's timeout-minutes.
  version:
    description: >-
      The release to install, such as v1.2.3, or "installed" for the lockd that is on PATH. The default is this action's
      own version, which is built with Go if it is not a release.
  url:
    description: The URL of an archive to install in place of a release. It needs sha256.
  sha256:
    description: The archive's SHA-256. The default for a release is the one in its SHA256SUMS.
runs:
  # A composite action cannot have a post step.
  using: node24
  main: main.mjs
  post: post.mjs
  post-if: always()
