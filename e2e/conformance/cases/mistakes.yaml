- name: a malformed address
  steps:
    - {op: connect, endpoints: [], fails: invalid}
    - {op: connect, endpoints: ["127.0.0.1"], fails: &form {cause: invalid, message: {matches: "HOST:PORT"}}}
    - {op: connect, endpoints: ["127.0.0.1:99999"], fails: *form}
    - {op: connect, endpoints: ["http://127.0.0.1:7400"], fails: *form}

- name: a wrong address
  steps:
    - {op: connect, endpoints: [$refusingEndpoint]}
    - {op: put, key: k, fails: {cause: unavailable, message: {matches: "(?i)$refusingEndpoint.*refused"}}}
    - {op: multiGet, keys: [k], fails: unavailable}
    - {op: connect, endpoints: [$silentEndpoint]}
    - {op: put, key: k, timeoutMs: 100, fails: {cause: timeout, timedOut: true, message: {matches: $silentEndpoint}}}
    - {op: connect, endpoints: [$refusingEndpoint, $silentEndpoint, $oneEndpoint]}
    - {op: put, key: k}

- name: a server that is no agent
  against: scripted
  steps:
    - {op: connect, endpoints: [$otherServer]}
    - {op: get, key: k, fails: {message: {matches: not a Kaiso agent}}}

- name: an unknown keyspace
  steps:
    - {op: put, keyspace: nope, key: k, fails: {cause: unknownKeyspace, message: {matches: nope}}}
    - {op: multiGet, keyspace: nope, keys: [k], fails: unknownKeyspace}
    - {op: scan, keyspace: 鍵, fails: unknownKeyspace}

- name: a closed client
  steps:
    - {op: put, key: k}
    - {op: close}
    - {op: close}
    - {op: put, key: k, fails: closed}
    - {op: scan, fails: closed}
