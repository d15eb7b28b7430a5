# Four ranks in one pod. docs/kubernetes.md explains the privileges and the limits.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: train
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  # Counts only status 137, such as a kill for memory: the rules take every other failure.
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
      - action: Ignore
        onExitCodes: {operator: In, values: [75]}
      - action: FailJob
        onExitCodes: {operator: NotIn, values: [137]}
  # The next pod must wait for this one's checkpoint.
  podReplacementPolicy: Failed
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120  # The same as --grace.
      automountServiceAccountToken: false
      # Root and its capabilities then count only in the pod.
      hostUsers: false
      # No fsGroup: it lets a group write the job directory, which Reprise then refuses.
      securityContext:
        runAsUser: 0
        runAsGroup: 0
      containers:
        - name: train
          image: reprise:1
          workingDir: /work
          # Reprise must be the container's first process, which alone gets SIGTERM.
          command: [reprise, run, -n, "4", --grace, 120s, --, train, --weights, weights.bin]
          env:
            - {name: REPRISE_DIR, value: /work/job}
            - {name: XDG_CACHE_HOME, value: /work/cache}
          resources:
            limits:
              memory: 32Gi  # Includes what is in /dev/shm.
              nvidia.com/gpu: 4
          securityContext:
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, SYS_PTRACE, SETPCAP]
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: shm, mountPath: /dev/shm}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: work
          persistentVolumeClaim: {claimName: train}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 16Gi}
        - name: tmp
          emptyDir: {}
