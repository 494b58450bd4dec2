---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: keyspaces.kaiso.dev
spec:
  group: kaiso.dev
  names:
    categories:
    - kaiso
    kind: Keyspace
    listKind: KeyspaceList
    plural: keyspaces
    singular: keyspace
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.shards
      name: Shards
      type: integer
    - jsonPath: .status.size
      name: Size
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keyspace is a named set of keys. It is the document that `kaiso
          apply` takes.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: KeyspaceSpec mirrors the checks of internal/resource, so
              that a bad document is refused as it is applied.
            properties:
              defaultTTL:
                description: The time to live of later writes that give none.
                maxLength: 64
                pattern: ^(\d+(\.\d+)?(ns|us|µs|ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: use 1ms to 100 years, or leave it out for no expiry
                  rule: duration(self) == duration('0s') || duration(self) >= duration('1ms')
                    && duration(self) <= duration('876000h')
              engine:
                default: lsm
                description: lsm, or vlog for values of 1 KiB and more that are seldom
                  scanned.
                enum:
                - lsm
                - vlog
                type: string
                x-kubernetes-validations:
                - message: is fixed at creation
                  rule: self == oldSelf
              groups:
                default: {}
                description: GroupRule says which keys a batch may write together.
                  Left empty, each key is its own group.
                properties:
                  delimiter:
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: is longer than 16 bytes
                      rule: size(bytes(self)) <= 16
                  fields:
                    description: A group is the keys that share this many fields.
                    format: int32
                    maximum: 8192
                    minimum: 0
                    type: integer
                  prefixBytes:
                    description: A group is the keys that share this many bytes.
                    format: int32
                    maximum: 8192
                    minimum: 0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: give either delimiter and fields, or prefixBytes
                  rule: 'self.?delimiter.orValue("") == "" ? self.?fields.orValue(0)
                    == 0 : self.?fields.orValue(0) > 0 && self.?prefixBytes.orValue(0)
                    == 0'
                - message: is fixed at creation
                  rule: self == oldSelf
              initialShards:
                description: With hash partitioning, how many shards it starts with.
                format: int32
                maximum: 1024
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: is fixed at creation
                  rule: self == oldSelf
              initialSplits:
                description: With range partitioning, the keys at which the first
                  shards begin.
                items:
                  maxLength: 8192
                  minLength: 1
                  type: string
                maxItems: 1023
                type: array
                x-kubernetes-list-type: set
                x-kubernetes-validations:
                - message: list the keys in the order of their bytes
                  rule: self.isSorted()
                - message: the keys have at most 128KiB in all
                  rule: self.map(k, size(bytes(k))).sum() <= 131072
                - message: is fixed at creation
                  rule: size(self) == 0 || self == oldSelf
              partitioning:
                default: range
                description: By range, or by hash of the group, which keeps order
                  only within a group.
                enum:
                - range
                - hash
                type: string
                x-kubernetes-validations:
                - message: is fixed at creation
                  rule: self == oldSelf
              quota:
                description: Quota bounds the whole keyspace. What is left out has
                  no bound.
                properties:
                  bytesPerSecond:
                    description: 'Size is a count of bytes, written as `kaiso apply`
                      takes it: 512MiB, 512Mi, 2GB or 4096.'
                    maxLength: 48
                    pattern: ^\d{1,19}( ?[Bb]?|(\.\d{1,20})? ?[KMGTPEkmgtpe][Ii]?[Bb]?)$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'must be at least 1KiB: write it like 50MiB'
                      rule: 'type(self) == int ? self >= 1024 : !quantity(self.upperAscii().replace(''
                        '', "").replace(''B'', "").replace(''I'', ''i'').replace(''K'',
                        ''k'').replace(''ki'', ''Ki'')).isLessThan(quantity(''1Ki''))'
                  callsPerSecond:
                    format: int64
                    minimum: 1
                    type: integer
                  size:
                    description: 'Size is a count of bytes, written as `kaiso apply`
                      takes it: 512MiB, 512Mi, 2GB or 4096.'
                    maxLength: 48
                    pattern: ^\d{1,19}( ?[Bb]?|(\.\d{1,20})? ?[KMGTPEkmgtpe][Ii]?[Bb]?)$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'must be at least 1MiB: write it like 100GiB'
                      rule: 'type(self) == int ? self >= 1048576 : !quantity(self.upperAscii().replace(''
                        '', "").replace(''B'', "").replace(''I'', ''i'').replace(''K'',
                        ''k'').replace(''ki'', ''Ki'')).isLessThan(quantity(''1Mi''))'
                type: object
              replicas:
                description: Copies of the data, each on its own node. Left out, the
                  stored count stays, and a new keyspace has 1.
                enum:
                - 1
                - 3
                - 5
                format: int32
                type: integer
              split:
                description: SplitRule says when a shard splits.
                properties:
                  callsPerSecond:
                    description: Left out, 50,000.
                    format: int64
                    minimum: 1
                    type: integer
                  size:
                    description: Left out, 512MiB.
                    maxLength: 48
                    pattern: ^\d{1,19}( ?[Bb]?|(\.\d{1,20})? ?[KMGTPEkmgtpe][Ii]?[Bb]?)$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'must be at least 64KiB: write it like 512MiB'
                      rule: 'type(self) == int ? self >= 65536 : !quantity(self.upperAscii().replace(''
                        '', "").replace(''B'', "").replace(''I'', ''i'').replace(''K'',
                        ''k'').replace(''ki'', ''Ki'')).isLessThan(quantity(''64Ki''))'
                type: object
            type: object
            x-kubernetes-validations:
            - fieldPath: .initialSplits
              message: 'hash partitioning does not split at keys: give a count in
                initialShards'
              rule: self.partitioning != 'hash' || size(self.?initialSplits.orValue([]))
                == 0
            - fieldPath: .initialShards
              message: 'range partitioning splits at keys: list them in initialSplits,
                or use partitioning: hash'
              rule: self.partitioning == 'hash' || !has(self.initialShards)
            - fieldPath: .initialSplits
              message: 'a key would cut a group: split at no more than prefixBytes
                bytes'
              rule: '!has(self.initialSplits) || self.groups.?prefixBytes.orValue(0)
                == 0 || self.initialSplits.all(k, size(bytes(k)) <= self.groups.prefixBytes)'
            - fieldPath: .initialSplits
              message: 'a key would cut a group: end it with the group''s last delimiter'
              rule: '!has(self.initialSplits) || self.groups.?delimiter.orValue("")
                == "" || self.initialSplits.all(k, size(k.split(self.groups.delimiter))
                - (k.endsWith(self.groups.delimiter) ? 1 : 0) <= self.groups.?fields.orValue(0))'
          status:
            description: KeyspaceStatus is the keyspace as its cluster has it.
            properties:
              cluster:
                description: The KaisoCluster that it belongs to.
                type: string
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status is about.
                format: int64
                type: integer
              replicas:
                format: int32
                type: integer
              shards:
                format: int32
                type: integer
              size:
                description: One copy of its keys and values, before compression.
                type: string
            type: object
        type: object
        x-kubernetes-validations:
        - message: metadata.name has 1 to 63 of a-z, 0-9 and -
          rule: self.metadata.name.matches('^[a-z0-9][a-z0-9-]{0,62}$')
    served: true
    storage: true
    subresources:
      status: {}
