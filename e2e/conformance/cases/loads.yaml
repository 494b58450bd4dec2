- name: a load reaches every shard, and goes on after a bad record
  steps:
    - {op: put, key: m/1, value: live}
    - {op: newLoad, parallel: 17, fails: invalid}
    - {op: newLoad, keyspace: nowhere, fails: unknownKeyspace}
    - {op: newLoad}
    - {op: finish, want: {leading: 0}}
    - {op: newLoad, ifAbsent: true, parallel: 1}
    - {op: sortKey, key: a/1, want: {sortKey: a/1, key: a/1}}
    - {op: add, records: [{key: a/1, value: one, version: "7"}, {key: m/1, value: lost}]}
    - {op: add, records: [{key: m/1}], fails: invalid}
    - {op: add, records: [{key: b/1}], fails: invalid}
    - {op: add, records: [{key: ""}], fails: invalid}
    - {op: add, records: [{key: "fill:8193"}], fails: {cause: limitExceeded, limit: key_bytes}}
    - {op: add, records: [{key: m/2, value: "fill:8388609"}], fails: {cause: limitExceeded, limit: value_bytes}}
    - {op: add, records: [{key: m/2, expireAtMs: 4102444800123}, {key: m/3, expireAtMs: -5000}, {key: "hex:ff00"}]}
    - {op: finish, want: {leading: 5}} # After a resend, a key that was present would count as stored.
    - op: scan
      want:
        entries:
          - {key: a/1, value: one, version: {above: 7}, expiresAtMs: 0}
          - {key: m/1, value: live}
          - {key: m/2, expiresAtMs: 4102444800123}
          - {key: "hex:ff00"}

# The hashes of d and b lie in the first half, and those of c and a in the second.
- name: a hash keyspace is loaded with its versions, resumed, and scanned by part
  keyspace: {replicas: 3, partitioning: hash, initialShards: 2, defaultTTL: 1h}
  steps:
    - {op: newLoad, loadId: &id "random:16", keepVersions: true}
    - {op: sortKey, key: a, want: {sortKey: "hex:d24ec4f1a98c6e5b61", key: a}}
    - {op: add, records: [&d {key: d, version: "7"}, &b {key: b, version: "4611686018427387000", neverExpire: true}]}
    - {op: finish, want: {stored: 2, storedBytes: 2}}
    - {op: delete, key: d}
    - {by: go, op: newLoad, loadId: *id, keepVersions: true}
    - {by: go, op: add, records: [*d, *b, {key: c, version: "8"}, {key: a, version: "9"}]}
    - {by: go, op: finish, want: {stored: 4}}
    - {op: get, key: a}
    - {op: layout, want: {parts: [{}, {}]}, save: {first: firstPart, last: lastPart}}
    - {op: scan, part: $first, want: {entries: [{key: b, version: "4611686018427387000", expiresAtMs: 0}]}}
    - {op: scan, part: $last, pageBytes: 1, want: {entries: [{key: c, version: 8, expiresAtMs: {above: $now}}, {key: a}]}}
    - {op: scan, part: $last, end: b, reverse: true, want: {keys: [a]}}
    - {op: layout, start: a, end: "hex:6100", want: {parts: [{start: "", end: ""}]}}

- name: a load follows a split, and stops at a swap
  keyspace: {replicas: 3}
  steps:
    - {op: newLoad}
    - {op: add, records: [{key: a, value: old}, {key: z, value: old}]}
    - {op: layout, want: {clusterId: {matches: .}, parts: [{}]}, save: {whole: firstPart, id: keyspaceId}}
    - {do: split, at: m}
    - {op: finish, want: {stored: 2, storedBytes: 8}}
    - {op: scan, part: $whole, want: {keys: [a, z]}}
    - {do: createTwin, replicas: 3}
    - {op: connect, client: stale}
    - {op: get, client: stale, key: a}
    - {op: newLoad}
    - {op: add, records: [{key: b}]}
    - {do: swap}
    - {op: finish, fails: {cause: invalid, mayHaveApplied: true}}
    - {op: newLoad, client: stale}
    - {op: add, records: [{key: c}]}
    - {op: finish, want: {stored: 1}}
    - {op: scan, want: {keys: [c]}}
    - {op: layout, want: {keyspaceId: {above: $id}}}

- name: chunks keep to the agent's limits
  keyspace: {replicas: 1}
  steps:
    - {op: newLoad, parallel: 2}
    - {op: add, times: 100001, records: [{key: a, value: "fill:2000000"}, {key: b, value: "fill:8388608"}, {key: c}]}
    - {op: finish, want: {stored: 100004, storedBytes: 11088618, leading: 100004}}
    - {op: scan, start: "1099999", keysOnly: true, want: {keys: ["1099999", "1100000", a, b, c]}}

- name: the rest of a chunk is sent on, and a failure ends the load
  against: scripted
  steps:
    - do: script
      lines:
        - &absent {reply: {get: {}}}
        - {hangUp: true}
        - {reply: {ingest: {taken: 2, present: 1, presentBytes: 3}}}
        - &one {reply: {ingest: {taken: 1}}}
    - {op: newLoad, expectedBytes: 9000000000, loadId: "hex:000102030405060708090a0b0c0d0eff"}
    - {op: add, records: [{key: a, value: xx}, {key: b, value: y}, {key: c, neverExpire: true}]}
    - {op: finish, want: {stored: 2, storedBytes: 3, present: 1, leading: 3}}
    - do: inspect
      want:
        calls:
          - {}
          - &whole {ingest: {keyspaceId: 4, expectedBytes: 9000000000, loadId: "hex:000102030405060708090a0b0c0d0eff", start: ""}}
          - *whole
          - ingest: {start: "hex:6200", records: AQAAAWM=}
    - do: script
      lines: [*absent, *one, {reply: {error: {code: ERROR_CODE_NO_SPACE, outcome: OUTCOME_NOT_APPLIED, retry: RETRY_NEVER}}}]
    - {op: newLoad, parallel: 1}
    - {op: add, records: [{key: a, value: "fill:3000000"}, {key: b, value: "fill:3000000"}]}
    - {op: finish, fails: {cause: noSpace, mayHaveApplied: true}}
    - {op: totals, want: {stored: 1, leading: 1}}
    - {do: inspect, want: {calls: [{}, {ingest: {start: ""}}, {ingest: {start: "hex:6100"}}]}}
    - {do: script, lines: [*absent, {reply: {ingest: {}}}]}
    - {op: newLoad}
    - {op: add, records: [{key: a}]}
    - {op: finish, fails: {cause: unsupported, mayHaveApplied: true}}
