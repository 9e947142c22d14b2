apiVersion: v1
kind: Pod
metadata:
  name: runner
spec:
  restartPolicy: Never
  # Terraform stops only when the provider call in flight has returned, which
  # can take minutes. Keep -grace-period equal to this.
  terminationGracePeriodSeconds: 300
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: runner
      image: example.com/runner:1.0.0 # yours, with tini, this program and terraform
      # The init reaps daemons that a run has left on purpose. Without -g, it
      # passes SIGTERM to the runner alone.
      command: [tini, --, shutdown]
      args: [-grace-period=300s, "-dirs=/data/network,/data/database", terraform, apply, -auto-approve, -input=false]
      env:
        - name: HOME
          value: /tmp
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: data # roots, caches and journals outlive the pod
          mountPath: /data
        - name: tmp # providers put their sockets here
          mountPath: /tmp
  volumes:
    - name: data
      persistentVolumeClaim:
        claimName: runner-data
    - name: tmp
      emptyDir: {}
