# What `jitprof --kube` needs, here for the service account jitprof.
# For people, add their group to the subjects of both bindings.
#
# Whoever may make or enter pods in this namespace is root on every node. Grant it as you grant
# `kubectl debug node`.
apiVersion: v1
kind: Namespace
metadata:
  name: jitprof
  labels:
    pod-security.kubernetes.io/enforce: privileged
    # OpenShift would otherwise manage the label above itself.
    security.openshift.io/scc.podSecurityLabelSync: "false"
  annotations:
    # OpenShift would otherwise keep the helper pods to the nodes of its default selector.
    openshift.io/node-selector: ""
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jitprof
  namespace: jitprof
---
# To run the helper pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jitprof
  namespace: jitprof
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, delete]
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jitprof
  namespace: jitprof
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: jitprof }
subjects:
  - { kind: ServiceAccount, name: jitprof, namespace: jitprof }
---
# To find the targets and their nodes. Nothing is made or run in the targets' namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jitprof
rules:
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [services, replicationcontrollers]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [apps.openshift.io]
    resources: [deploymentconfigs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jitprof
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jitprof }
subjects:
  - { kind: ServiceAccount, name: jitprof, namespace: jitprof }
