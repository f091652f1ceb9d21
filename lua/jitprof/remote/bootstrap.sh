# What a far `sh` reads from stdin first. It needs no more than busybox has. The braces make it
# read all of this before it runs any, so that what follows on stdin is left for the commands.
# $mark, $sudo and the arguments (more folders to try) are set ahead of it.
# shellcheck shell=sh disable=SC2154
{
	say() { printf '\n%s %s\n' "$mark" "$*"; }

	# shellcheck disable=SC2317
	leave() {
		[ -z "$folder" ] || rm -rf -- "$folder"
		if [ -e "$folder" ]; then say left; else say gone; fi
	}

	# A mount may forbid execution, and may be too full.
	fits() {
		printf '#!/bin/sh\n' >"$folder/jitprof" && chmod 700 "$folder/jitprof" &&
			"$folder/jitprof" && head -c "$size" /dev/zero >"$folder/jitprof"
	}

	is_whole() {
		[ "$(($(wc -c <"$folder/jitprof")))" = "$size" ] || return 1
		command -v sha256sum >/dev/null || return 0
		[ "$(sha256sum <"$folder/jitprof")" = "$sum  -" ]
	}

	folder=
	# containerd stops feeding stdin once the first stderr is closed.
	exec 3>&2 2>&1
	trap leave EXIT
	trap 'exit 1' HUP INT TERM
	trap '' PIPE
	say platform "$(uname -sm)"
	read -r size sum || exit 1

	for parent in "${TMPDIR:-}" /tmp /var/tmp "$@" "${HOME:-}" /dev/shm; do
		case $parent in /*) ;; *) continue ;; esac
		mkdir -m 700 "$parent/$mark" 2>/dev/null || continue
		folder=$parent/$mark
		fits 2>/dev/null </dev/null && break
		rm -rf -- "$folder"
		folder=
	done
	[ -n "$folder" ] || { say nowhere && exit 1; }
	say folder "$folder"

	head -c "$size" >"$folder/jitprof"
	is_whole || { say damaged && exit 1; }
	say received

	set -- "$folder/jitprof" remote-side serve "$mark" "$(id -u)" "$(id -g)" "$(id -G)" "${HOME:-/}"
	if [ -n "$sudo" ] && [ "$(id -u)" != 0 ]; then
		set -- sudo -S -p "
$mark password %p
" -- "$@"
	fi
	"$@" 3>&-
	exit
}
