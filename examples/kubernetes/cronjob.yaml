# Checks the training jobs of its own namespace every five minutes. docs/kubernetes.md has the steps.
apiVersion: v1
kind: ConfigMap
metadata: {name: watcher-jobs}
data:
  # One job file for each job. NOTIFY_URL comes from the Secret `watcher`.
  sft.yaml: |
    kubernetes: job/sft
    notify: ${NOTIFY_URL}
    quickchart: off
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: watcher}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: watcher}
rules:
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: watcher}
subjects: [{kind: ServiceAccount, name: watcher}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: watcher}
---
# Each check is a new pod. Without its state, it would send the same alerts again.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: watcher-state}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: watcher}
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 0 # the next check is the retry
      activeDeadlineSeconds: 290
      template:
        spec:
          serviceAccountName: watcher
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: watcher
              image: training-watcher:1 # the one that you have built and pushed
              # The exit codes 1 and 2 tell of an alert, so the check has done its work. Only 3 fails the pod.
              command: [sh, -c, 'watcher check /jobs --state /state/watcher; [ $? -le 2 ]']
              envFrom: [{secretRef: {name: watcher}}]
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: jobs, mountPath: /jobs}
                - {name: state, mountPath: /state}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: jobs, configMap: {name: watcher-jobs}}
            - {name: state, persistentVolumeClaim: {claimName: watcher-state}}
            - {name: tmp, emptyDir: {}}
