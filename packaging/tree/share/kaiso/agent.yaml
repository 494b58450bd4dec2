# A start for /etc/kaiso/agent.yaml. List the tiers fastest first, in folders that the user kaiso owns.
etcd: {endpoints: [127.0.0.1:2379]}
tiers:
  - name: disk
    devices: [{path: /var/lib/kaiso/data, capacity: 10GiB}]
