# The first model and the snapshots, for every pod.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: streaming-bls
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
