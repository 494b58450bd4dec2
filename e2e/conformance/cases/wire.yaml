- name: a call carries its route, its time and its client's priority
  against: scripted
  steps:
    - {do: script, lines: [&put {reply: {put: {version: 1}}}]}
    - {op: put, key: k, timeoutMs: 50000}
    - do: inspect
      want:
        priority: ""
        calls: [{timeoutMs: {above: 0, below: 50002}, put: {route: {keyspaceId: 4, shardId: 5, epoch: 6}}}]
    - {op: connect, lowPriority: true}
    - {op: put, key: k}
    - {do: inspect, want: {priority: low}}

- name: a resend keeps its write ID, and doubt outlasts a later refusal
  against: scripted
  steps:
    - do: script
      lines:
        - {hangUp: true}
        - {reply: {error: {code: ERROR_CODE_CONDITION_FAILED, outcome: OUTCOME_NOT_APPLIED}}}
        - *put
    - {op: put, key: k, fails: {cause: conditionFailed, mayHaveApplied: true}}
    - {op: put, key: k}
    - do: inspect
      want:
        calls:
          - put: {writeId: {sequence: 1, lowestUnanswered: 1, resentAfter: ""}}
          - put: {writeId: {sequence: 1, lowestUnanswered: 1, resentAfter: {matches: "[1-9]"}}}
          - put: {writeId: {sequence: 2, lowestUnanswered: 2, resentAfter: ""}}

- name: a stream that ends with no word from the agent leaves a write in doubt
  against: scripted
  steps:
    - {do: script, lines: [{bareStatus: 16}, {bareStatus: 7}, {bareStatus: 12}]}
    - {op: put, key: k, fails: {cause: unauthenticated, mayHaveApplied: true}}
    - {op: put, key: k, fails: {cause: permissionDenied, mayHaveApplied: true}}
    - {op: put, key: k, fails: {cause: unsupported, mayHaveApplied: true}}

- name: an unanswered write holds back the lowest sequence number
  against: scripted
  steps:
    - {do: script, lines: [{reply: {increment: {version: 1}}, afterMs: 1500}]}
    - {op: hammer, key: n, threads: 2, times: 1}
    - {do: inspect, want: {calls: [&held {increment: {writeId: {lowestUnanswered: 1}}}, *held]}}

- name: an overloaded agent gets the pause that it asks for
  against: scripted
  steps:
    - do: script
      lines:
        - reply:
            error: &overloaded
              {code: ERROR_CODE_OVERLOADED, outcome: OUTCOME_NOT_APPLIED, retry: RETRY_AFTER_BACKOFF, retryAfter: 0.1s, limit: queue}
        - {refuseStream: *overloaded}
        - *put
    - {op: put, key: k}
    - {do: inspect, want: {calls: [{}, &paused {sinceLastMs: {above: 99}, put: {writeId: {resentAfter: ""}}}, *paused]}}
    - {do: script, lines: [{reply: {error: *overloaded}}]}
    - {op: get, key: k, timeoutMs: 500, fails: {cause: overloaded, limit: queue, timedOut: true}, eventually: true}

- name: the agent's advice decides what is retried
  against: scripted
  steps:
    - do: script
      lines:
        - {reply: {error: {code: ERROR_CODE_NO_SPACE, outcome: OUTCOME_NOT_APPLIED, retry: RETRY_NEVER}}}
        - {reply: {error: {code: ERROR_CODE_SESSION_EXPIRED, outcome: OUTCOME_MAY_HAVE_APPLIED}}}
        - {reply: {error: {code: ERROR_CODE_CORRUPT}}}
        - {reply: {get: {}}}
        - {reply: {error: {code: 99, outcome: OUTCOME_NOT_APPLIED, retry: RETRY_AFTER_BACKOFF}}}
        - *put
    - {op: put, key: k, fails: noSpace}
    - {op: put, key: k, fails: {cause: sessionExpired, mayHaveApplied: true}}
    - {op: get, key: k, fails: corrupt}
    - {op: put, key: k, fails: {cause: unsupported, mayHaveApplied: true}}
    - {op: put, key: k}
    - {do: inspect, want: {count: 6}}

- name: a range delete that fails part-way may have applied
  against: scripted
  steps:
    - do: script
      lines:
        - {reply: {deleteRange: {resume: {token: dG9rZW4=, routingKey: bQ==}}}}
        - {reply: {error: {code: ERROR_CODE_CORRUPT, outcome: OUTCOME_NOT_APPLIED}}}
    - {op: deleteAll, fails: {cause: corrupt, mayHaveApplied: true}}
    - {do: inspect, want: {calls: [{deleteRange: {allKeys: true}}, {deleteRange: {resumeToken: dG9rZW4=}}]}}

- name: a MultiGet asks again only for the keys that were refused
  against: scripted
  steps:
    - do: script
      lines:
        - {reply: {multiGet: {results: [{error: *overloaded}, {entry: {value: second, version: 1}}]}}}
        - {reply: {multiGet: {results: [{entry: {value: first, version: 1}}]}}}
    - {op: multiGet, keys: [a, b], want: {results: [{value: first}, {value: second}]}}
    - {do: inspect, want: {calls: [{multiGet: {keys: [a, b]}}, {multiGet: {keys: [a]}}]}}

- name: calls in flight are bounded
  against: scripted
  steps:
    - {do: script, lines: [{reply: {increment: {version: 1}}, afterMs: 10}]}
    - {op: connect, maxInFlight: 3}
    - {op: hammer, key: n, threads: 8, times: 3}
    - {do: inspect, want: {count: 24, mostInFlight: {below: 4}}}
