apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: streaming-bls
spec:
  rayVersion: "2.61.0"
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"  # Keeps the loop's actors off the head.
      dashboard-host: 127.0.0.1
    template:
      spec:
        enableServiceLinks: false
        shareProcessNamespace: true  # `serve` is a Ray driver on the head's node.
        terminationGracePeriodSeconds: 180  # More than the longest drain.
        securityContext: &pod-security
          runAsNonRoot: true
          runAsUser: 10001
          runAsGroup: 10001
          fsGroup: 10001
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray-head
            image: &image streaming-bls:0.1.0
            env: &ray-token
              - {name: RAY_AUTH_MODE, value: token}
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: {name: streaming-bls, key: RAY_AUTH_TOKEN}
            envFrom: &secrets
              - secretRef: {name: streaming-bls}
            ports:
              - {name: gcs-server, containerPort: 6379}
            # `serve` holds this lock until it has drained, and needs Ray until then.
            lifecycle:
              preStop:
                exec: {command: [flock, /state/lock, "true"]}
            readinessProbe:
              tcpSocket: {port: 6379}
            livenessProbe:
              tcpSocket: {port: 6379}
              initialDelaySeconds: 60
              failureThreshold: 6
            resources:
              requests: {cpu: 500m, memory: 3Gi}
              limits: {cpu: "2", memory: 3Gi}
            securityContext: &container-security
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            volumeMounts: &mounts
              - {name: ray, mountPath: /tmp/ray}
              - {name: state, mountPath: /state}
              - {name: shared, mountPath: /shared}
              - {name: settings, mountPath: /etc/streaming-bls, readOnly: true}
          # The actors live as long as this container. Restarted, it resumes from the last snapshot.
          - name: loop
            image: *image
            command: [sh, -c]
            args:
              - >-
                python /etc/streaming-bls/wait_for_workers.py /etc/streaming-bls/loop.toml &&
                exec streaming-bls serve --config /etc/streaming-bls/loop.toml
            env: *ray-token
            envFrom: *secrets
            resources:
              requests: {cpu: 250m, memory: 2Gi}
              limits: {cpu: "2", memory: 2Gi}
            securityContext: *container-security
            volumeMounts: *mounts
        volumes: &volumes
          - {name: ray, emptyDir: {}}
          - {name: state, emptyDir: {}}  # The join's cache, which is rebuilt from the log.
          - {name: shared, persistentVolumeClaim: {claimName: streaming-bls}}
          - {name: settings, configMap: {name: streaming-bls}}
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 2
      maxReplicas: 8
      rayStartParams:
        node-manager-port: "6380"
      template:
        metadata:
          labels:
            app.kubernetes.io/component: streaming-bls-worker
        spec:
          enableServiceLinks: false
          terminationGracePeriodSeconds: 180
          securityContext: *pod-security
          containers:
            - name: ray-worker
              image: *image
              env: *ray-token
              envFrom: *secrets
              ports:
                - {name: http, containerPort: 8000}
              # Time for the Service to stop sending requests, and for a loop that is stopping too
              # to drain.
              lifecycle:
                preStop:
                  exec: {command: [sleep, "30"]}
              # A pod gets traffic while a prediction server runs in it. Ray restarts that server,
              # so liveness asks only whether the Ray node is there.
              readinessProbe:
                httpGet: {path: /readyz, port: http}
                periodSeconds: 2
                failureThreshold: 2
              livenessProbe:
                tcpSocket: {port: 6380}
                initialDelaySeconds: 60
                failureThreshold: 6
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
              securityContext: *container-security
              volumeMounts: *mounts
          volumes: *volumes
