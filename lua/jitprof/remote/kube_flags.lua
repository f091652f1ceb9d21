-- The flags that have a command run in a Kubernetes cluster. The first one chooses that.
local objects = require "jitprof.remote.kube.objects"

---@type jitprof.Flag[]
return {
  {
    name = "kube",
    default = false,
    help = "run on the node of --pod, deploy/NAME or --selector, through your kubectl",
  },
  {
    name = "selector",
    short = "l",
    value = "LABELS",
    help = "with --kube: every pod that matches",
  },
  { name = "node", value = "NAME", help = "with --kube: that node, or only the pods on it" },
  { name = "concurrency", default = 32, help = "with --kube: the most pods to capture at once" },
  { name = "namespace", short = "n", value = "NAME", help = "with --kube: that of the target" },
  { name = "context", value = "NAME", help = "with --kube: as for kubectl" },
  { name = "kubeconfig", value = "FILE", help = "with --kube: as for kubectl" },
  {
    name = "kubectl",
    value = "PROGRAM",
    help = "with --kube: the client (default: kubectl, else oc)",
  },
  {
    name = "helper_namespace",
    value = "NAME",
    help = "with --kube: where the helper pod runs (default: jitprof, else kube-system)",
  },
  {
    name = "helper_image",
    default = objects.DEFAULT_IMAGE,
    value = "IMAGE",
    help = "with --kube: any image with sh",
  },
  {
    name = "node_dir",
    default = "/var/tmp",
    value = "DIR",
    help = "with --kube: where a bundle waits on the node",
  },
  {
    name = "privileged",
    default = false,
    help = "with --kube: a privileged helper pod, for SELinux or a strict or old kernel",
  },
}
