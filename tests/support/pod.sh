#!/bin/bash
# Runs a command in a real runc container shaped like one that CRI-O starts. Needs root, runc, jq
# and overlayfs.
#
#   pod.sh start DIR NAME NAMESPACE COMMAND...   prints the container's id and COMMAND's host pid
#   pod.sh exec DIR COMMAND...                   starts another process in it and prints its pid
#   pod.sh stop DIR                              removes the container and DIR, in whatever state
#
# DIR is an empty folder for this pod alone. Output goes to DIR/log, and the pod's /tmp is
# DIR/diff/tmp. COMMAND is PID 1. It sees the host's /usr, /etc and /opt read-only, and loopback.
#
# `start` reads these, all optional:
#   POD_BINDS           read-only binds, one PATH or HOSTPATH:PODPATH a line
#   POD_ENV             environment, one NAME=value a line
#   POD_UID             uid and gid (1000)          POD_CWD         working directory (/tmp)
#   POD_CONTAINER       container name (NAME)       POD_RESTARTS    restart count (0)
#   POD_IMAGE           image name                  POD_IMAGE_ID    image id
#   POD_CPU_QUOTA       microseconds per 100 ms     POD_MEMORY      limit in bytes
#   POD_RUNTIME_ROOT    runc's state (/run/runc)    POD_SHARE_PIDS  join this pid's pid namespace
#   POD_CGROUP_PARENT   a cgroup to put it in       POD_OWN_UID     the pod's uid, to join one
# and these switches, which are on when not empty:
#   POD_READ_ONLY       nothing is writable         POD_TMPFS       /tmp is a writable tmpfs
#   POD_USER_NAMESPACE  uid 0 is the host's 100000  POD_SANDBOX     it is a pod's pause container
#   POD_LAYERED         /usr, /opt and POD_BINDS, all folders, come through overlays of its own
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
umask 022

readonly mapped_root=100000

random_hex() {
  od -An -vN"$1" -tx1 /dev/urandom | tr -d ' \n'
}

# Mirrors the host's system folders in the lower layer, and prints the binds that they need.
make_skeleton() {
  local folder
  mkdir -p "$dir"/lower/{proc,sys,dev,run,home,var} "$dir"/{diff,work,merged,userdata}
  mkdir -m 1777 "$dir/diff/tmp" "$dir/lower/var/tmp"
  for folder in /usr /etc /opt /bin /sbin /lib /lib32 /lib64 /libx32; do
    if [[ -L $folder ]]; then
      ln -s "$(readlink "$folder")" "$dir/lower$folder"
    elif [[ -d $folder ]]; then
      echo "$folder"
    fi
  done
}

print_config() {
  local name=$1 namespace=$2 pod_uid=$3 binds=$4
  shift 4
  # Each argument gets a one-letter prefix so that jq cannot read it as an option.
  jq -n --arg name "$name" --arg namespace "$namespace" --arg pod_uid "$pod_uid" \
    --arg binds "$binds" --arg id "$id" --arg root "$dir/merged" --arg cgroup "$cgroup" \
    --arg image_id "$(random_hex 32)" --argjson mapped_root "$mapped_root" '
    def setting($key; $otherwise): env["POD_" + $key] // "" | if . == "" then $otherwise else . end;
    def on($key): setting($key; "") != "";
    def lines: split("\n") | map(select(. != ""));
    def mount($at; $type; $options):
      {destination: $at, type: $type, source: $type, options: ($options | split(","))};
    def bind: split(":") | {source: .[0], destination: .[-1], type: "bind", options: ["rbind", "ro"]};
    def layer: bind | {destination, type: "overlay", source: "overlay",
      options: ["lowerdir=\(.source):\($root)/../lower/home"]};
    (setting("UID"; "1000") | tonumber) as $uid
    | [{containerID: 0, hostID: $mapped_root, size: 65536}] as $id_map
    | {
      ociVersion: "1.0.2",
      hostname: $name[:63],
      root: {path: $root, readonly: on("READ_ONLY")},
      process: {
        args: ($ARGS.positional | map(.[1:])),
        cwd: setting("CWD"; "/tmp"),
        user: {uid: $uid, gid: $uid},
        env: (["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/tmp"]
          + (setting("ENV"; "") | lines)),
        capabilities: {},
        noNewPrivileges: true
      },
      mounts: ([
        mount("/proc"; "proc"; "nosuid,noexec,nodev"),
        mount("/dev"; "tmpfs"; "nosuid,mode=755,size=65536k"),
        mount("/dev/pts"; "devpts"; "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620"),
        mount("/dev/shm"; "tmpfs"; "nosuid,noexec,nodev,mode=1777,size=65536k"),
        mount("/sys"; "sysfs"; "nosuid,noexec,nodev,ro"),
        mount("/sys/fs/cgroup"; "cgroup"; "nosuid,noexec,nodev,ro"),
        (select(on("TMPFS")) | mount("/tmp"; "tmpfs"; "nosuid,nodev,mode=1777"))
      ] + ($binds | lines | map(if on("LAYERED") and . != "/etc" then layer else bind end))),
      annotations: {
        "io.container.manager": "cri-o",
        "io.kubernetes.pod.name": $name,
        "io.kubernetes.pod.namespace": $namespace,
        "io.kubernetes.pod.uid": $pod_uid,
        "io.kubernetes.container.name": (if on("SANDBOX") then "POD" else setting("CONTAINER"; $name) end),
        "io.kubernetes.container.restartCount": setting("RESTARTS"; "0"),
        "io.kubernetes.cri-o.ContainerID": $id,
        "io.kubernetes.cri-o.ContainerType": (if on("SANDBOX") then "sandbox" else "container" end),
        "io.kubernetes.cri-o.ImageName": setting("IMAGE"; "registry.example/\($namespace)/\($name):latest"),
        "io.kubernetes.cri-o.ImageRef": setting("IMAGE_ID"; $image_id),
        "io.kubernetes.cri-o.MountPoint": $root
      },
      linux: ({
        cgroupsPath: $cgroup,
        namespaces: [
          {type: ("mount", "network", "ipc", "uts", (select(on("USER_NAMESPACE")) | "user"))},
          {type: "pid"} + if on("SHARE_PIDS") then {path: "/proc/\(env.POD_SHARE_PIDS)/ns/pid"} else {} end
        ],
        resources: (
          if on("CPU_QUOTA") then {cpu: {quota: (env.POD_CPU_QUOTA | tonumber), period: 100000}} else {} end
          + if on("MEMORY") then {memory: {limit: (env.POD_MEMORY | tonumber)}} else {} end)
      } + if on("USER_NAMESPACE") then {uidMappings: $id_map, gidMappings: $id_map} else {} end)
    }' --args "${@/#/x}"
}

# Runs `runc VERB --detach ...` and prints the new process's pid once it has left runc's code.
launch() {
  local verb=$1 pid tries
  shift
  rm -f "$dir/pid"
  if runc --root "$runtime_root" "$verb" --detach --pid-file "$dir/pid" "$@" \
    </dev/null >>"$dir/log" 2>&1; then
    pid=$(<"$dir/pid")
    for ((tries = 0; tries < 1000; tries++)); do
      if [[ $(cat "/proc/$pid/comm" 2>/dev/null) != runc:* ]]; then
        echo "$pid"
        return
      fi
      [[ -e /proc/$pid/exe ]] || break
      sleep 0.01
    done
  fi
  tail -n 3 "$dir/log" >&2
  return 1
}

start() {
  local name=$1 namespace=$2 hex pod_uid binds pid
  shift 2
  hex=$(random_hex 16)
  pod_uid=${POD_OWN_UID:-${hex:0:8}-${hex:8:4}-${hex:12:4}-${hex:16:4}-${hex:20}}
  id=$(random_hex 32)
  runtime_root=${POD_RUNTIME_ROOT:-/run/runc}
  # The last two levels of a node's path. No parent is shared, so parallel runs cannot race.
  cgroup=${POD_CGROUP_PARENT:-}/kubepods-burstable-pod${pod_uid//-/_}.slice/crio-$id.scope
  printf '%s\n' "$id" "$runtime_root" "$cgroup" >"$dir/identity"

  chmod 755 "$dir"
  binds=$(make_skeleton)$'\n'${POD_BINDS:-}
  if [[ -n ${POD_USER_NAMESPACE:-} ]]; then
    chown -hR "$mapped_root:$mapped_root" "$dir"/{lower,diff}
  fi
  mount -t overlay overlay -o "lowerdir=$dir/lower,upperdir=$dir/diff,workdir=$dir/work" "$dir/merged"
  print_config "$name" "$namespace" "$pod_uid" "$binds" "$@" >"$dir/userdata/config.json"
  pid=$(launch run --bundle "$dir/userdata" "$id")
  echo "$id $pid"
}

read_identity() {
  { read -r id && read -r runtime_root && read -r cgroup; } <"$dir/identity"
}

stop() {
  local mount_point type
  if [[ ! -e $dir/identity ]]; then
    rmdir "$dir" 2>/dev/null || true
    return
  fi
  read_identity
  runc --root "$runtime_root" delete --force "$id" >/dev/null 2>&1 || true
  # runc removes the container's cgroup but not the pod's.
  while read -r _ mount_point type _; do
    if [[ $type == cgroup || $type == cgroup2 ]]; then
      rmdir "$mount_point$cgroup" "$mount_point${cgroup%/*}" 2>/dev/null || true
    fi
  done </proc/self/mounts
  umount -l "$dir/merged" 2>/dev/null || true
  rm -rf --one-file-system -- "$dir"
}

verb=${1:-} dir=${2:-}
if [[ $verb == start && $# -ge 5 ]]; then
  start "${@:3}"
elif [[ $verb == exec && $# -ge 3 ]]; then
  read_identity
  launch exec "$id" "${@:3}"
elif [[ $verb == stop && $# -eq 2 ]]; then
  stop
else
  echo "usage: pod.sh start DIR NAME NAMESPACE COMMAND... | exec DIR COMMAND... | stop DIR" >&2
  exit 2
fi
