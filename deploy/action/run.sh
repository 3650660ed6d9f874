#!/usr/bin/env bash
# Turns the action's inputs into a lockd run. An input that is empty leaves its LOCKD_ variable in force.
set -euo pipefail

fail() {
	echo "::error title=lockd::$1"
	exit 125
}

# The runner does not enforce "required".
[[ -n $ACTION_INPUT_RUN ]] || fail "the input run is missing"
command -v lockd >/dev/null || fail "lockd is not on PATH; install it in an earlier step, as the action deploy/setup does"

args=(run)
[[ -z $ACTION_INPUT_NAME ]] || args+=("$ACTION_INPUT_NAME")
minutes() {
	[[ -n $2 ]] || return 0
	[[ $2 =~ ^[0-9]*\.?[0-9]+$ ]] || fail "the input $1-minutes must be a number with no unit, such as 15"
	args+=("--$1=$2m")
}
minutes soft-timeout "$ACTION_INPUT_SOFT_TIMEOUT"
minutes timeout "$ACTION_INPUT_TIMEOUT"
minutes grace "$ACTION_INPUT_GRACE"
minutes wait "$ACTION_INPUT_WAIT"
[[ -z $ACTION_INPUT_SHARED ]] || args+=("--shared=$ACTION_INPUT_SHARED")
[[ -z $ACTION_INPUT_OPERATION ]] || args+=("--operation=$ACTION_INPUT_OPERATION")
[[ -z $ACTION_INPUT_REASON ]] || args+=("--reason=$ACTION_INPUT_REASON")
# These are variables so that lockd commands in the script find the same daemon.
[[ -z $ACTION_INPUT_ADDR ]] || export LOCKD_ADDR=$ACTION_INPUT_ADDR
[[ -z $ACTION_INPUT_TOKEN ]] || export LOCKD_TOKEN=$ACTION_INPUT_TOKEN

# A script may hold secrets, which a command line would show to every user. The runner empties RUNNER_TEMP.
script=$(mktemp "$RUNNER_TEMP/lockd-run.XXXXXX")
printf '%s\n' "$ACTION_INPUT_RUN" >"$script"
unset "${!ACTION_INPUT_@}"

exec lockd "${args[@]}" -- bash --noprofile --norc -eo pipefail "$script"
