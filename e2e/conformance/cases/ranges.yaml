- name: scans and range deletes across shards
  steps:
    - {op: batch, writes: [{op: put, key: a/1, value: one}, {op: put, key: a/2, value: two}]}
    - {op: batch, writes: [{op: put, key: m/1}, {op: put, key: m/2}]}
    - {op: batch, writes: [{op: put, key: z/1}, {op: put, key: z/2}]}
    - {op: scan, want: {keys: [a/1, a/2, m/1, m/2, z/1, z/2]}}
    - {op: scan, reverse: true, pageBytes: 1, want: {keys: [z/2, z/1, m/2, m/1, a/2, a/1]}}
    - {op: scan, start: a/2, end: z/1, want: {keys: [a/2, m/1, m/2]}}
    - {op: scan, end: q, reverse: true, limit: 3, want: {keys: [m/2, m/1, a/2]}}
    - {op: scan, limit: 2, want: {keys: [a/1, a/2]}}
    - {op: scan, prefix: m/, start: m/2, want: {keys: [m/2]}}
    - {op: scan, start: z, end: a, want: {keys: []}}
    - {op: scan, prefix: a/, want: {entries: [{value: one, version: {above: 0}}, {value: two}]}}
    - {op: scan, prefix: a/, keysOnly: true, want: {entries: [{value: ""}, {value: ""}]}}
    - {op: scanPage, prefix: z/, limit: 1, want: {keys: [z/1]}, save: {page: cursor}}
    - {op: scanPage, prefix: z/, cursor: $page, want: {keys: [z/2], cursor: ""}}
    - {op: scanPage, prefix: z/, cursor: $page, reverse: true, fails: invalid}
    - {op: scanPage, cursor: bm9uc2Vuc2U=, fails: invalid}
    - {op: layout, want: {parts: [{start: "", end: h}, {start: h, end: q}, {start: q, end: ""}]}}
    - {op: layout, start: h, end: q/, want: {parts: [{start: "", end: q}, {start: q, end: ""}]}}
    - {op: layout, prefix: m/, want: {parts: [{start: "", end: ""}]}}
    - {op: layout, start: "fill:8194", fails: {cause: limitExceeded, limit: key_bytes}}
    - {op: scan, part: {start: h, end: q}, want: {keys: [m/1, m/2]}}
    - {op: scan, part: {end: q}, start: a/2, reverse: true, pageBytes: 1, want: {keys: [m/2, m/1, a/2]}}
    - {op: scan, part: {start: q}, prefix: a/, want: {keys: []}}
    - {op: deleteRange, fails: invalid}
    - {op: deleteRange, start: a/2, end: z/2}
    - {op: scan, want: {keys: [a/1, z/2]}}
    - {op: deleteAll}
    - {op: scan, want: {keys: []}}

- name: scans and stale routes across splits
  keyspace: {replicas: 3, groups: {prefixBytes: 1}}
  steps:
    - {op: batch, writes: {repeat: 20, of: {op: put, key: a$i, value: v}}}
    - {op: batch, writes: {repeat: 3, of: {op: put, key: m$i, value: v}}}
    - {op: put, key: z, value: last}
    - {op: connect, client: stale}
    - {op: get, client: stale, key: z}
    - {op: scan, pageBytes: 1, take: 20, want: {keys: {repeat: 20, of: a$i}}}
    - {do: split, at: m}
    - {op: next, want: {keys: [m00000, m00001, m00002, z]}}
    - {op: scan, reverse: true, start: a00018, pageBytes: 1, take: 1, want: {keys: [z]}}
    - {do: split, at: z}
    - {op: next, want: {keys: [m00002, m00001, m00000, a00019, a00018]}}
    - {op: multiGet, client: stale, keys: [z, a00000, m00001], want: {results: [{value: last}, {value: v}, {value: v}]}}

- name: a hash keyspace
  keyspace: {replicas: 3, partitioning: hash, initialShards: 4, groups: {delimiter: "::", fields: 2}}
  steps:
    - {op: batch, writes: {repeat: 3, of: {op: put, key: "u::1::$i"}}}
    - {op: put, key: a}
    - {op: put, key: b}
    - {op: put, key: c}
    - {op: put, key: "u::2"}
    - {op: put, key: "w::a name of more than thirty-two bytes::x"}
    - {op: multiGet, keys: [a, b, c, "u::2", "u::1::00002"], want: {results: [{}, {}, {}, {}, {}]}}
    - {op: scan, prefix: "u::1::", want: {keys: {repeat: 3, of: "u::1::$i"}}}
    - {op: scan, prefix: "u::1::", reverse: true, limit: 2, pageBytes: 1, want: {keys: ["u::1::00002", "u::1::00001"]}}
    - {op: scan, start: b, end: "hex:6200", want: {keys: [b]}}
    - {op: scan, end: d, want: {sortedKeys: [a, b, c]}}
    - {op: scan, end: d, reverse: true, want: {sortedKeys: [a, b, c]}}
    - {op: deleteRange, prefix: "u::1::"}
    - {op: deleteRange, start: b, end: d}
    - {op: scan, want: {sortedKeys: [a, "u::2", "w::a name of more than thirty-two bytes::x"]}}
