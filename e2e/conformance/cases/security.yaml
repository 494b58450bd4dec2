- name: a certificate or a token gives access
  against: secure
  steps:
    - {op: connect, caFile: $certs/ca.crt, certFile: $certs/admin.crt, keyFile: $certs/admin.key}
    - {op: put, key: k, value: "random:200000"}
    - {op: connect, caFile: $certs/ca.crt, token: $adminToken, serverName: localhost}
    - {op: get, key: k, want: {value: "random:200000"}}

- name: a token has its grants, until it is revoked
  against: secure
  steps:
    - {do: kaiso, run: token create $sdk, save: {token: output}}
    - {op: connect, caFile: $certs/ca.crt, token: $token}
    - {op: get, key: absent, fails: permissionDenied, eventually: true}
    - {do: kaiso, run: "access grant token:$sdk read --keyspace default"}
    - {op: get, key: absent, fails: notFound, eventually: true}
    - {op: put, key: absent, fails: {cause: permissionDenied, message: {lacks: $token}}}
    - {do: kaiso, run: token revoke $sdk}
    - {op: get, key: absent, fails: {cause: unauthenticated, message: {lacks: $token}}, eventually: true}

- name: a client without good credentials is told why
  against: secure
  steps:
    - {op: connect, caFile: $certs/ca.crt}
    - {op: put, key: k, fails: unauthenticated}
    - {op: connect, caFile: $certs/ca.crt, token: not-a-token}
    - {op: put, key: k, fails: {cause: unauthenticated, message: {lacks: not-a-token}}}
    - {op: connect, caFile: $certs/ca.crt, certFile: $strangers/admin.crt, keyFile: $strangers/admin.key}
    - {op: put, key: k, fails: {cause: unauthenticated, message: {matches: unknown CA}}}
    - {op: connect, caFile: $certs/ca.crt, certFile: $certs/expired.crt, keyFile: $certs/expired.key}
    - {op: put, key: k, fails: {cause: unauthenticated, message: {matches: expired}}}
    - {op: connect}
    - {op: put, key: k, fails: {cause: unavailable, message: {matches: TLS}}}

- name: an agent's certificate is checked
  against: secure
  steps:
    - {op: connect, caFile: $strangers/ca.crt, token: $adminToken}
    - {op: put, key: k, fails: &stranger {cause: certificate, message: {matches: unknown CA}}}
    - {op: connect, tls: true, token: $adminToken}
    - {op: put, key: k, fails: *stranger}
    - {op: connect, caFile: $certs/ca.crt, token: $adminToken, serverName: other.invalid}
    - {op: put, key: k, fails: {cause: certificate, message: {matches: wrong name}}}
    - {op: connect, caFile: $certs/ca.crt, endpoints: [$expiredEndpoint]}
    - {op: put, key: k, fails: {cause: certificate, message: {matches: expired}}}
    - {op: connect, caFile: $certs/ca.crt, endpoints: [$plainEndpoint]}
    - {op: put, key: k, fails: {cause: certificate, message: {matches: TLS}}}

- name: files are read again for new connections
  against: secure
  steps:
    - {do: kaiso, run: certs client $sdk --dir $certs}
    - {do: copy, from: $certs/$sdk.crt, to: $scratch/own.crt}
    - {do: copy, from: $certs/$sdk.key, to: $scratch/own.key}
    - {op: connect, caFile: $certs/ca.crt, certFile: $scratch/own.crt, keyFile: $scratch/own.key}
    - {op: put, key: k, fails: permissionDenied}
    # Half-way through a rotation the files do not fit together, and the last good ones serve.
    - {do: copy, from: $certs/admin.crt, to: $scratch/own.crt}
    - {op: put, key: k, fails: permissionDenied}
    - {do: copy, from: $certs/admin.key, to: $scratch/own.key}
    - {op: put, key: k, eventually: true}

- name: bad settings are refused at once
  against: secure
  steps:
    - {op: connect, token: $adminToken, fails: {cause: invalid, message: {matches: TLS, lacks: $adminToken}}}
    - {op: connect, caFile: $certs/ca.crt, token: "two\nlines", fails: {cause: invalid, message: {lacks: two}}}
    - {op: connect, caFile: $scratch/absent.crt, fails: {cause: invalid, message: {matches: absent.crt}}}
    - {op: connect, caFile: $scratch, fails: invalid}
    - {op: connect, caFile: $certs/admin.token, fails: {cause: invalid, message: {matches: admin.token, lacks: $adminToken}}}
    - {op: connect, caFile: $adminToken, fails: {cause: invalid, message: {lacks: $adminToken}}}
    - {op: connect, certFile: $certs/admin.crt, fails: invalid}
    - {op: connect, certFile: $certs/admin.crt, keyFile: $certs/admin.crt, fails: invalid}
    - {op: connect, certFile: $certs/admin.crt, keyFile: $strangers/admin.key, fails: {cause: invalid, message: {matches: match}}}
    - {op: connect, certFile: $certs/admin.crt, keyFile: $adminKey, fails: {cause: invalid, message: {lacks: BEGIN}}}
