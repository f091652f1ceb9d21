-- The flags that have a command run in a Kubernetes cluster. The first one chooses that.
local objects = require "jitprof.remote.kube.objects"

---@type jitprof.Flag[]
return {
  {
    name = "kube",
    default = false,
    help = "reach --pod or deploy/NAME through your kubectl",
  },
  {
    name = "selector",
    short = "l",
    value = "LABELS",
    help = "with --kube: every pod that has these labels",
  },
  { name = "node", value = "NAME", help = "with --kube: that node, or only the pods on it" },
  { name = "concurrency", default = 32, help = "with --kube: the most pods to capture at once" },
  { name = "namespace", short = "n", value = "NAME", help = "with --kube: the target's namespace" },
  { name = "context", value = "NAME", help = "with --kube: the kubeconfig context to use" },
  { name = "kubeconfig", value = "FILE", help = "with --kube: the kubeconfig file to use" },
  {
    name = "kubectl",
    value = "PROGRAM",
    help = "with --kube: the client to run (default: kubectl, else oc)",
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
    help = "with --kube: the helper pod's image, which needs sh",
  },
  {
    name = "node_dir",
    default = "/var/tmp",
    value = "DIR",
    help = "with --kube: where the node keeps the bundle until it is downloaded",
  },
  {
    name = "privileged",
    default = false,
    help = "with --kube: make the helper pod privileged, for SELinux or a strict or old kernel",
  },
}
