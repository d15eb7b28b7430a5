# Two pods of four ranks, under Kubeflow's MPI operator. docs/kubernetes.md explains it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: train-mpi
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 200Gi
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: train-mpi
spec:
  mpiImplementation: OpenMPI
  slotsPerWorker: 4
  runPolicy:
    cleanPodPolicy: Running
    # Counts each launcher that fails. A lost worker cannot be told from the job's own failure.
    backoffLimit: 3
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          terminationGracePeriodSeconds: 120  # The same as --grace.
          automountServiceAccountToken: false
          hostUsers: false
          # The workers' user, who alone can read the job directory.
          securityContext:
            runAsUser: 0
            runAsGroup: 0
          containers:
            - name: launcher
              image: reprise:1
              workingDir: /work
              command:
                - bash
                - -c
                - |
                  # mpirun must not get SIGTERM: it would kill the ranks a second later.
                  trap 'stopping=1; reprise checkpoint --stop' TERM
                  stopping=
                  workers_are_ready() {
                    while read -r host _; do
                      ssh -n "$host" test ! -e /tmp/leaving || return
                    done <"$OMPI_MCA_orte_default_hostfile"
                  }
                  while :; do
                    until [[ $stopping ]] || workers_are_ready; do sleep 2; done
                    [[ $stopping ]] && exit 75
                    mpirun --allow-run-as-root --bind-to none -x REPRISE_DIR -x XDG_CACHE_HOME \
                      reprise run --grace 120s -- "$@" &
                    mpirun=$!
                    # A signal cuts a wait short.
                    while kill -0 "$mpirun" 2>/dev/null; do wait "$mpirun"; done
                    wait "$mpirun"
                    status=$?
                    [[ $status == 75 ]] || exit "$status"
                    sleep 1
                  done
                - launcher
              args: [train, --weights, weights.bin]
              env:
                - {name: REPRISE_DIR, value: /work/job}
                - {name: XDG_CACHE_HOME, value: /work/cache}
              resources:
                limits:
                  memory: 1Gi
              securityContext:
                capabilities:
                  drop: [ALL]
                  add: [SETGID]  # For ssh's KnownHostsCommand.
                allowPrivilegeEscalation: false
                seccompProfile: {type: RuntimeDefault}
                readOnlyRootFilesystem: true
              volumeMounts:
                - {name: work, mountPath: /work}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: work
              persistentVolumeClaim: {claimName: train-mpi}
            - name: tmp
              emptyDir: {}
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          terminationGracePeriodSeconds: 120  # The same as --grace.
          automountServiceAccountToken: false
          # Root and its capabilities then count only in the pod.
          hostUsers: false
          # No fsGroup: it lets a group write the job directory, which Reprise then refuses.
          securityContext:
            runAsUser: 0
            runAsGroup: 0
          containers:
            - name: worker
              image: reprise:1
              # sshd passes none of its own environment to the ranks.
              command: [/usr/sbin/sshd, -De, -o, SetEnv=REPRISE_ADDRESS=$(REPRISE_ADDRESS)]
              env:
                - {name: REPRISE_DIR, value: /work/job}
                - name: REPRISE_ADDRESS
                  valueFrom:
                    fieldRef: {fieldPath: status.podIP}
              # SIGTERM ends sshd, and the ranks with it. So the job is stopped before that.
              lifecycle:
                preStop:
                  exec:
                    command:
                      - sh
                      - -c
                      - |
                        touch /tmp/leaving
                        reprise checkpoint --stop
                        while pidof -q orted; do sleep 1; done
              resources:
                limits:
                  memory: 32Gi  # Includes what is in /dev/shm.
                  nvidia.com/gpu: 4
              securityContext:
                capabilities:
                  drop: [ALL]
                  # The last three are for sshd.
                  add: [SYS_ADMIN, SYS_PTRACE, SETPCAP, SETGID, SETUID, SYS_CHROOT]
                seccompProfile: {type: Unconfined}
                appArmorProfile: {type: Unconfined}
                readOnlyRootFilesystem: true
              volumeMounts:
                - {name: work, mountPath: /work}
                - {name: shm, mountPath: /dev/shm}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: work
              persistentVolumeClaim: {claimName: train-mpi}
            - name: shm
              emptyDir: {medium: Memory, sizeLimit: 16Gi}
            - name: tmp
              emptyDir: {}
