- name: calls at each limit succeed
  keyspace: {replicas: 1, groups: {prefixBytes: 1}}
  steps:
    - {op: put, key: "fill:8192", value: "fill:8388608"}
    - {op: get, key: "fill:8192", want: {value: "fill:8388608"}}
    - {op: scan, end: "fill:8193", pageBytes: 16777216, want: {entries: [{key: "fill:8192", value: "fill:8388608"}]}}
    - op: multiGet
      keys: {repeat: 5, of: "fill:8192"}
      want: {results: [&whole {value: "fill:8388608"}, *whole, *whole, *whole, {error: {cause: limitExceeded, limit: batch_bytes}}]}
    - {op: batch, writes: {repeat: 4, of: {op: put, key: b$i, value: "fill:8388602"}}}
    - {op: deleteAll}
    - {op: batch, writes: {repeat: 10000, of: {op: put, key: k$i, value: v$i}}}
    - {op: multiGet, keys: {repeat: 10000, of: k$i}, want: {results: {repeat: 10000, of: {value: v$i}}}}

# The endpoint refuses connections, so a call that reached for it would fail in another way.
- name: calls past a limit never leave the client
  steps:
    - {op: connect, endpoints: [$refusingEndpoint]}
    - {op: put, key: "", value: v, fails: {cause: invalid, message: {matches: empty}}}
    - {op: get, key: "", fails: invalid}
    - {op: get, key: "fill:8193", fails: &key {cause: limitExceeded, limit: key_bytes, message: {matches: "8,?192"}}}
    - {op: delete, key: "fill:8193", fails: *key}
    - {op: put, key: k, value: "fill:8388609", fails: {cause: limitExceeded, limit: value_bytes, message: {matches: "8,?388,?608"}}}
    - {op: multiGet, keys: [a, "fill:8193"], fails: {cause: limitExceeded, limit: key_bytes, batchIndex: 1}}
    - {op: multiGet, keys: {repeat: 10001, of: k}, fails: &keys {cause: limitExceeded, limit: batch_keys}}
    - {op: multiGet, keys: {repeat: 4097, of: "fill:8192"}, fails: &bytes {cause: limitExceeded, limit: batch_bytes}}
    - {op: batch, writes: [{op: delete, key: a}, {op: delete, key: ""}], fails: {cause: invalid, batchIndex: 1}}
    - {op: batch, writes: {repeat: 10001, of: {op: delete, key: k}}, fails: *keys}
    - {op: batch, writes: {repeat: 4, of: {op: put, key: k, value: "fill:8388608"}}, fails: *bytes}
    - {op: scan, start: "fill:8194", fails: &bound {cause: limitExceeded, limit: key_bytes}}
    - {op: deleteRange, prefix: "fill:8194", fails: *bound}
    - {op: scanPage, pageBytes: 16777217, fails: {cause: limitExceeded, limit: page_bytes}}
