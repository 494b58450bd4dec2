# The deaf leader hands the write to its followers and never hears that they have it. Its successor commits it.
- name: a write applies once although its leader is killed in mid-call
  keyspace: {replicas: 3}
  steps:
    - {op: increment, key: n, delta: 1}
    - {do: deafenLeader}
    - {op: increment, key: n, delta: 1, meanwhile: [killLeader, heal], want: {counter: 2}}
    - {op: get, key: n, want: {value: 2}}

- name: calls leave a frozen leader
  keyspace: {replicas: 3}
  steps:
    - {op: increment, key: n, delta: 1}
    - {do: freezeLeader}
    - {op: hammer, key: n, threads: 8, times: 10, want: {distinct: 80}}
    - {op: multiGet, keys: [n], want: {results: [{value: 81}]}}
    - {op: get, key: n, maxStalenessMs: 1, want: {value: 81}, eventually: true}

- name: errors tell what may have been applied, and a restart is ridden out
  keyspace: {replicas: 3}
  steps:
    - {op: put, key: k, value: v}
    - {do: freezeAll}
    - {op: put, key: other, timeoutMs: 1000, fails: {timedOut: true, mayHaveApplied: true}}
    - {op: get, key: k, timeoutMs: 100, fails: {timedOut: true}}
    - {do: killAll}
    - {op: put, key: lost, timeoutMs: 500, fails: {cause: unavailable, timedOut: true}, eventually: true}
    - {op: get, key: k, meanwhile: [recover], want: {value: v}}
    - {op: get, key: lost, fails: notFound}

- name: two keyspaces are swapped under a client, and back
  keyspace: {replicas: 3}
  steps:
    - {do: createTwin, replicas: 3, initialSplits: [b]}
    - {op: put, key: a, value: old}
    - {op: put, key: c, value: old}
    - {op: put, keyspace: $twin, key: a, value: new}
    - {op: put, keyspace: $twin, key: c, value: new}
    - {op: scanPage, limit: 1, save: {cursor: cursor}}
    - {do: swap}
    - {op: scan, cursor: $cursor, want: {entries: [{key: c, value: new}]}}
    - {op: multiGet, keyspace: $twin, keys: [a, c], want: {results: [{value: old}, {value: old}]}}
    - {op: hammer, key: n, threads: 4, times: 100, meanwhile: [swap]}
    - {op: get, key: a, want: {value: old}}
    - {op: get, keyspace: $twin, key: a, want: {value: new}}

- name: a keyspace is deleted, and made again another way
  keyspace: {replicas: 3}
  steps:
    - {op: put, key: k, value: old}
    - {do: deleteKeyspace}
    - {op: get, key: k, fails: unknownKeyspace, eventually: true}
    - {do: createKeyspace, replicas: 3, partitioning: hash, initialShards: 2}
    - {op: put, key: k, value: new, ifAbsent: true, eventually: true}
    - {op: scan, want: {entries: [{key: k, value: new}]}}
