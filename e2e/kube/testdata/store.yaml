# An agent that serves alone, and a client that fails until a key is there.
apiVersion: v1
kind: ConfigMap
metadata: {name: store}
data:
  agent.yaml: |
    listen: 0.0.0.0:7400
    advertise: store-0.store.default.svc:7400
    allowInsecureNetwork: true
    skipProfiling: true
    tiers:
      - {name: cache, role: cache, devices: [{path: /mnt/cache, capacity: 256MiB}]}
      - {name: disk, devices: [{path: /mnt/disk, capacity: 1GiB}]}
---
apiVersion: v1
kind: Service
metadata: {name: store}
spec: {clusterIP: None, selector: {app: store}, ports: [{port: 7400}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  serviceName: store
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec:
      terminationGracePeriodSeconds: 120
      initContainers:
        - {name: first, image: any, command: [kaiso, --version]}
      containers:
        - name: agent
          image: any
          command: [kaiso-agent, --config=/etc/store/agent.yaml]
          env: [{name: KAISO_ENDPOINT, value: "store:7400"}]
          ports: [{name: grpc, containerPort: 7400}]
          readinessProbe: {tcpSocket: {port: grpc}}
          volumeMounts:
            - {name: config, mountPath: /etc/store}
            - {name: cache, mountPath: /mnt/cache}
            - {name: disk, mountPath: /mnt/disk}
      volumes:
        - {name: config, configMap: {name: store}}
        - {name: cache, hostPath: {path: /mnt/nvme}}
  volumeClaimTemplates:
    - metadata: {name: disk}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Secret
metadata: {name: reader}
stringData: {KEY: greeting}
---
apiVersion: batch/v1
kind: Job
metadata: {name: reader}
spec:
  backoffLimit: 1000
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: reader
          image: any
          command: [kaiso, get, $(KEY), "--endpoint=store.default.svc:7400"]
          envFrom: [{secretRef: {name: reader}}]
