# Include this file, and add one line to a job, after Terraform is installed and before it is used:
#   - !reference [.lockd-setup, script]
# If the image has no lockd, set LOCKD_ARCHIVE_URL and LOCKD_ARCHIVE_SHA256 to those of an archive.
# LOCKD_JOB_SOFT_TIMEOUT and LOCKD_JOB_TIMEOUT, such as 15m and 20m, limit the rest of the job.
.lockd-setup:
  script:
    - |
      lockd_home=$(mktemp -d) || exit 1
      if [ -n "${LOCKD_ARCHIVE_URL-}" ]; then
        lockd_archive=$lockd_home/lockd.tar.gz
        if command -v curl >/dev/null; then
          curl -fsSL --retry 3 -o "$lockd_archive" "$LOCKD_ARCHIVE_URL" || exit 1
        else
          wget -q -O "$lockd_archive" "$LOCKD_ARCHIVE_URL" || exit 1
        fi
        lockd_sum=$(sha256sum <"$lockd_archive" | cut -d ' ' -f 1)
        if [ "$lockd_sum" != "${LOCKD_ARCHIVE_SHA256-}" ]; then
          echo "lockd: the archive's SHA-256 is $lockd_sum, and LOCKD_ARCHIVE_SHA256 says otherwise" >&2
          exit 1
        fi
        tar -xzf "$lockd_archive" -C "$lockd_home" lockd || exit 1
        PATH=$lockd_home:$PATH
      elif ! command -v lockd >/dev/null; then
        echo "lockd: it is not on PATH; set LOCKD_ARCHIVE_URL and LOCKD_ARCHIVE_SHA256, or add it to the image" >&2
        exit 1
      fi
      lockd_exports=$(lockd shim "$lockd_home/shims") || exit 1
      eval "$lockd_exports"
