# The helper pod's main process. It ends once jitprof has left the pod, or never comes.
# shellcheck shell=sh disable=SC3013

# The pod sees all of the node's processes, and knows its own by their mount namespace.
visitors() {
	found=
	for each in /proc/[0-9]*; do
		read -r name 2>/dev/null <"$each/comm" || continue
		case $name in sh | jitprof) ;; *) continue ;; esac
		if [ "$each" != /proc/$$ ] && [ "$each/ns/mnt" -ef /proc/$$/ns/mnt ]; then
			found="$found ${each#/proc/}"
		fi
	done
	[ -n "$found" ]
}

# When the pod is deleted, its captures get the grace period to seal.
finish() {
	visitors
	for pid in $found; do
		case $(tr '\0' ' ' <"/proc/$pid/cmdline") in *" remote-side serve "*) kill "$pid" ;; esac
	done
	while visitors; do sleep 1; done
	exit 0
}

trap finish TERM
patience=120
while [ "$patience" -gt 0 ]; do
	sleep 1 &
	wait
	if visitors; then patience=3; else patience=$((patience - 1)); fi
done
