#!/bin/sh
# Starts Atlantis with lockd in front of each Terraform and OpenTofu of its image. Its workflows need no change.
#   ENTRYPOINT ["/usr/local/bin/entrypoint.sh", "docker-entrypoint.sh"]
#   CMD ["server"]
set -eu
exports=$(lockd shim "${TMPDIR:-/tmp}/lockd-shims")
eval "$exports"
# Atlantis would start a version that it has downloaded by its path, past the shims.
export ATLANTIS_TF_DOWNLOAD="${ATLANTIS_TF_DOWNLOAD:-false}"
exec "$@"
