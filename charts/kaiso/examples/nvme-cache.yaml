# A cloud machine's local NVMe as a cache over a network volume of the default class.
# A pod that moves takes the volume along and starts with a blank cache, so no replica is copied.
cluster:
  pools:
    - name: cloud
      nodes: 3
      resources:
        requests: {cpu: "4", memory: 8Gi}
        limits: {memory: 8Gi}
      tiers:
        - {name: nvme, role: cache, size: 350Gi, storageClassName: local-nvme}
        - {name: volume, size: 2Ti}
