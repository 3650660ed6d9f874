# Bash reads this before each script, as BASH_ENV. The runner puts the newest folder first on PATH, so a tool that a
# later step installs would hide its shim, or have none. Nothing here may fail, even under `set -eu`.

# The job's own BASH_ENV is expanded as bash would have expanded it.
eval "lockd_own_hook=\"${LOCKD_SETUP_BASH_ENV-}\""
if [[ -r $lockd_own_hook ]]; then
	. "$lockd_own_hook"
fi

lockd_home=${BASH_SOURCE[0]%/*}
# It acts once in a step: GITHUB_PATH names another file in each. A shim takes its folder off PATH for the tool that it
# starts, and a version manager written in bash would loop if that came back.
if [[ ${LOCKD_SETUP_STEP-} != "${GITHUB_PATH-}" && :$PATH: == *":$lockd_home/shims:"* ]]; then
	export LOCKD_SETUP_STEP=${GITHUB_PATH-}
	if ! lockd_said=$("$lockd_home/bin/lockd" shim "$lockd_home/shims" 2>&1); then
		echo "::warning title=lockd::a tool that was installed after lockd may have no shim: ${lockd_said%%$'\n'*}" >&2
	fi
	if [[ $PATH != "$lockd_home/shims:"* ]]; then
		PATH=$lockd_home/shims:$PATH
		# This is for the later steps that are not bash.
		if [[ -w ${GITHUB_PATH-} ]]; then
			echo "$lockd_home/shims" >>"$GITHUB_PATH"
		fi
	fi
fi
unset lockd_own_hook lockd_home lockd_said
