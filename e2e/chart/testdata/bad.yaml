replicaCount: 3
image: {repository: "kaiso:1.2", tag: 1.10}
tls: {source: off}
etcd: {endpoints: ["https://etcd.example.com:2379"], size: 8GB}
operator: {poll: 5, resources: {limits: {memory: 1 gigabyte}}}
networkPolicy: {clients: [{}]}
monitoring: {rules: {enabled: "yes"}}
cluster:
  deletionPolicy: Keep
  pools:
    - name: main
      nodes: -1
      tiers: [{name: disk, size: 1Gi, driver: nvme, storageClass: fast}]
