# Captures a fleet from inside the cluster. The table goes to the Job's log, and the bundles to a
# new folder on the volume. Apply rbac.yaml first; set the image and the arguments below.
#
# The image needs only kubectl and the files of `make dist`. Build it in build/dist from:
#
#   FROM registry.k8s.io/kubectl:v1.34.3
#   COPY jitprof-linux-x86_64 /usr/bin/jitprof
#   COPY jitprof-linux-arm64 /usr/lib/jitprof/
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: jitprof-bundles
  namespace: jitprof
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 5Gi }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: jitprof-fleet
  namespace: jitprof
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      serviceAccountName: jitprof
      restartPolicy: Never
      # Time to end the captures, download them and delete the helper pods.
      terminationGracePeriodSeconds: 120
      # This pod only talks to the API. On OpenShift, leave the two ids to the cluster.
      securityContext:
        runAsUser: 65532
        fsGroup: 65532
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: jitprof
          image: registry.example.com/jitprof-kubectl:1
          command: [jitprof, run, auto, --kube]
          args: [--namespace=shop, --selector=app=api, --duration=60s]
          workingDir: /bundles
          env:
            - { name: HOME, value: /tmp }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: 500m, memory: 256Mi }
          volumeMounts:
            - { name: bundles, mountPath: /bundles }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: bundles
          persistentVolumeClaim: { claimName: jitprof-bundles }
        - name: tmp
          emptyDir: {}
