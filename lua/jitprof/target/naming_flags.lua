-- The flags that name a running target, and say where to look for it.
local node = require "jitprof.node"

---@type jitprof.Flag[]
return {
  { name = "pid", short = "p", type = "integer", help = "the process, by its pid on the host" },
  { name = "pod", value = "[NAMESPACE/]NAME", help = "the pod, by its name or the start of it" },
  { name = "container", value = "ID|NAME", help = "the container; may be combined with --pod" },
  { name = "cgroup", value = "PATH", help = "every process in this cgroup and those below it" },
  { name = "all", type = "boolean", help = "every process on the node" },
  table.unpack(node.flags),
}
