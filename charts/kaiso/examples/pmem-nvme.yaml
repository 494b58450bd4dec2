# Persistent memory over two NVMe drives, all mounted on the machines, in folders that user 65532 may write.
# The first is a file system mounted with -o dax.
cluster:
  pools:
    - name: pmem
      nodes: 3
      nodeSelector: {kaiso.dev/hardware: pmem}
      resources:
        requests: {cpu: "8", memory: 16Gi}
        limits: {memory: 16Gi}
      tiers:
        - {name: pmem, driver: pmem, size: 120Gi, hostPaths: [/mnt/pmem0/kaiso]}
        - {name: nvme, size: 1536Gi, hostPaths: [/mnt/nvme0/kaiso, /mnt/nvme1/kaiso]}
