# Records every Linux node all the time, into /var/lib/jitprof on that node; see docs/continuous.md.
# Apply rbac.yaml first, and set the image, which docs/deploy/Containerfile builds.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: jitprof-continuous
  namespace: jitprof
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: jitprof-continuous }
  # A store has one writer, so a node's old pod must end before its new one starts.
  updateStrategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 10% }
  template:
    metadata:
      labels: { app.kubernetes.io/name: jitprof-continuous }
      annotations: { sidecar.istio.io/inject: "false", linkerd.io/inject: disabled }
    spec:
      # OpenShift admits the pod by this account. The pod gets no token, and never calls the API.
      serviceAccountName: jitprof
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostPID: true
      nodeSelector: { kubernetes.io/os: linux }
      tolerations:
        - operator: Exists
      containers:
        - name: jitprof
          image: registry.example.com/jitprof:1
          args:
            - run
            - continuous
            - --all
            - --store=/var/lib/jitprof
            - --label=kubernetes.node=$(NODE)
          env:
            - { name: NODE, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
            - { name: TMPDIR, value: /tmp }
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # On CRI-O up to 1.35 this must be Unconfined, as that profile forbids sampling.
            seccompProfile: { type: RuntimeDefault }
            # The default profiles of these two keep a pod from reading other processes.
            appArmorProfile: { type: Unconfined }
            seLinuxOptions: { type: spc_t }
            capabilities:
              drop: [ALL]
              add:
                - PERFMON # to sample
                - BPF # to copy whole stacks
                - SYS_PTRACE # to read each process's memory and files
                - DAC_READ_SEARCH # also those that only its user may read
                - SYSLOG # to name kernel frames
                - IPC_LOCK # for the sample buffers of a node with many CPUs
                # - SYS_ADMIN # where perf_event_paranoid is above 2, as on Debian and Ubuntu
          resources:
            # On a saturated node, a pod gets CPU in proportion to its request.
            requests: { cpu: 100m, memory: 128Mi }
            limits: { cpu: "1", memory: 512Mi }
          volumeMounts:
            - { name: store, mountPath: /var/lib/jitprof }
            - { name: tmp, mountPath: /tmp }
            # Without propagation, this would keep the volumes of ended pods mounted.
            - { name: node, mountPath: /host, readOnly: true, mountPropagation: HostToContainer }
      volumes:
        - name: store
          hostPath: { path: /var/lib/jitprof, type: DirectoryOrCreate }
        - name: tmp
          emptyDir: { sizeLimit: 1Gi }
        - name: node
          hostPath: { path: / }
