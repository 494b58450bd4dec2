- name: binary and empty values
  steps:
    - {op: get, key: a, fails: notFound}
    - {op: put, key: a, value: "", save: {first: version}}
    - {op: get, key: a, want: {value: "", version: $first, expiresAtMs: 0}}
    - {op: put, key: "hex:00", value: "hex:00ff00c328"}
    - {op: put, key: "hex:ff00fe", value: "random:1048576"}
    - {op: put, key: 鍵, value: 値 🔑}
    - {op: get, key: "hex:00", want: {value: "hex:00ff00c328"}}
    - {op: get, key: "hex:ff00fe", want: {value: "random:1048576"}}
    - {op: get, key: 鍵, want: {value: 値 🔑}}
    - {op: scan, keysOnly: true, want: {keys: ["hex:00", a, 鍵, "hex:ff00fe"]}}
    - {op: scan, keysOnly: true, prefix: "hex:ff", reverse: true, want: {keys: ["hex:ff00fe"]}}
    - {op: delete, key: a}
    - {op: delete, key: a}
    - {op: get, key: a, fails: notFound}
    - {op: put, key: a, value: again, want: {version: {above: $first}}}

- name: conditions
  steps:
    - {op: put, key: k, value: a, ifPresent: true, fails: {cause: conditionFailed, currentVersion: 0}}
    - {op: put, key: k, value: a, ifAbsent: true, save: {first: version}}
    - {op: put, key: k, value: b, ifAbsent: true, fails: {cause: conditionFailed, currentVersion: $first}}
    - {op: put, key: k, value: b, ifVersion: 0, fails: conditionFailed}
    - {op: put, key: k, value: b, ifVersion: $first, save: {second: version}}
    - {op: put, key: k, value: c, ifVersion: $first, fails: {cause: conditionFailed, currentVersion: $second}}
    - {op: delete, key: k, ifVersion: $first, fails: conditionFailed}
    - {op: touch, key: k, ifAbsent: true, fails: conditionFailed}
    - {op: get, key: k, want: {value: b, version: $second}}
    - {op: delete, key: k, ifPresent: true}
    - {op: delete, key: k, ifPresent: true, fails: conditionFailed}
    - {op: increment, key: k, delta: 1, ifPresent: true, fails: conditionFailed}
    - {op: put, key: k, value: d, ifVersion: 0}

- name: expiry
  steps:
    - {op: put, key: k, value: 1, ttlMs: 3600000}
    - {op: get, key: k, want: {expiresAtMs: {above: $now}}, save: {at: expiresAtMs}}
    - {op: put, key: k, value: 2, keepExpiry: true}
    - {op: increment, key: k, delta: 1, save: {before: version}}
    - {op: get, key: k, want: {value: 3, expiresAtMs: $at}}
    - {op: touch, key: k, expireAtMs: 4102444800123, want: {version: {above: $before}}}
    - {op: get, key: k, want: {value: 3, expiresAtMs: 4102444800123}}
    - {op: touch, key: k, neverExpire: true}
    - {op: get, key: k, want: {expiresAtMs: 0}}
    - {op: touch, key: k, ttlMs: 20}
    - {op: get, key: k, fails: notFound, eventually: true}
    - {op: touch, key: k, ttlMs: 3600000, fails: notFound}
    - {op: put, key: k, value: past, ifAbsent: true, expireAtMs: 1001}
    - {op: scan, want: {keys: []}}
    - {op: put, key: k, value: v, ttlMs: 0, fails: invalid}
    - {op: put, key: k, value: v, ttlMs: -1500, fails: invalid}

- name: a keyspace's default time to live
  keyspace: {replicas: 3, defaultTTL: 1h}
  steps:
    - {op: put, key: a, value: v}
    - {op: put, key: b, value: v, neverExpire: true}
    - {op: scan, want: {entries: [{expiresAtMs: {above: $now}}, {expiresAtMs: 0}]}}

- name: counters
  steps:
    - {op: increment, key: n, delta: -5, want: {counter: -5, version: {above: 0}}}
    - {op: get, key: n, want: {value: "-5"}}
    - {op: increment, key: n, delta: 9223372036854775807, want: {counter: 9223372036854775802}}
    - {op: increment, key: n, delta: 6, fails: overflow}
    - {op: increment, key: low, delta: -9223372036854775808, want: {counter: -9223372036854775808}}
    - {op: put, key: text, value: five}
    - {op: increment, key: text, delta: 1, fails: notCounter}

- name: batches
  steps:
    - op: batch
      writes:
        - {op: put, key: g/a, value: one, ifAbsent: true, expireAtMs: 4102444800000}
        - {op: increment, key: g/n, delta: 7}
        - {op: increment, key: g/n, delta: -2}
        - {op: touch, key: g/absent}
        - {op: delete, key: g/absent}
      want: {results: [{version: {above: 0}}, {counter: 7}, {counter: 5}, {version: 0}, {version: 0}]}
    - op: batch
      writes: [{op: delete, key: g/n}, {op: put, key: g/a, value: two, ifAbsent: true}]
      fails: {cause: conditionFailed, batchIndex: 1}
    - {op: batch, writes: [{op: increment, key: g/a, delta: 1}], fails: {cause: notCounter, batchIndex: 0}}
    - {op: batch, writes: [{op: delete, key: g/a}, {op: delete, key: f/a}], fails: invalid}
    - {op: batch, writes: [], want: {results: []}}
    - {op: scan, want: {entries: [{key: g/a, value: one, expiresAtMs: 4102444800000}, {key: g/n, value: 5}]}}

- name: a MultiGet keeps its order across shards
  steps:
    - {op: put, key: a, value: low}
    - {op: put, key: m, value: ""}
    - {op: put, key: z, value: high, save: {z: version}}
    - op: multiGet
      keys: [z, b, a, m, z]
      want: {results: [{value: high, version: $z}, {error: {cause: notFound}}, {value: low}, {value: ""}, {value: high}]}
    - {op: multiGet, keys: [], want: {results: []}}

- name: stale reads
  steps:
    - {op: put, key: k, value: v}
    - {op: get, key: k, maxStalenessMs: 1, want: {value: v}, eventually: true}
    - {op: multiGet, keys: [k], maxStalenessMs: 1, want: {results: [{value: v}]}, eventually: true}
    - {op: scan, maxStalenessMs: 1, want: {keys: [k]}, eventually: true}

- name: many threads share a client with few slots
  steps:
    - {op: connect, maxInFlight: 8, lowPriority: true}
    - {op: hammer, key: n, threads: 16, times: 20, want: {distinct: 320}}
    - {op: get, key: n, want: {value: 320}}

- name: each language reads what the others wrote
  steps:
    - {op: put, key: "hex:00ff", value: "random:5000", expireAtMs: 4102444800123, save: {written: version}}
    - {op: increment, key: n, delta: -3}
    - {op: scanPage, limit: 1, want: {keys: ["hex:00ff"]}, save: {page: cursor}}
    - {by: go, op: get, key: "hex:00ff", want: &entry {value: "random:5000", version: $written, expiresAtMs: 4102444800123}}
    - {by: cpp, op: get, key: "hex:00ff", want: *entry}
    - {by: java, op: get, key: "hex:00ff", want: *entry}
    - {by: go, op: scan, cursor: $page, want: &rest {entries: [{key: n, value: -3}]}}
    - {by: cpp, op: scan, cursor: $page, want: *rest}
    - {by: java, op: scan, cursor: $page, want: *rest}
