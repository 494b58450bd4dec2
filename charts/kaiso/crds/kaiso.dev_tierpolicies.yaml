---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: tierpolicies.kaiso.dev
spec:
  group: kaiso.dev
  names:
    categories:
    - kaiso
    kind: TierPolicy
    listKind: TierPolicyList
    plural: tierpolicies
    singular: tierpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.rollout.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.rollout.updatedNodes
      name: Updated
      type: integer
    - jsonPath: .status.rollout.waves
      name: Waves
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: TierPolicy says where data should lie. It is the document that
          `kaiso apply` takes.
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
            description: TierPolicySpec fixes only what it sets. The rest stays automatic.
            properties:
              keyspacePriority:
                description: How many times a keyspace's gain counts when the fast
                  tier is divided. Left out, 1.
                format: int32
                maximum: 100
                minimum: 1
                type: integer
              keyspaceSelector:
                description: Set, even to {}, it makes this a policy for keyspaces.
                properties:
                  matchExpressions:
                    items:
                      description: Requirement is one term of a selector.
                      properties:
                        key:
                          pattern: ^([a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            description: LabelValue is the value of a label.
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 256
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .values
                        message: In and NotIn need values, and Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 32
                    type: array
                    x-kubernetes-validations:
                    - message: a selector lists at most 256 values
                      rule: 'self.map(e, has(e.values) ? size(e.values) : 0).sum()
                        <= 256'
                  matchLabels:
                    additionalProperties:
                      description: LabelValue is the value of a label.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels follow the rules of Kubernetes.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: a label's name has up to 63 letters and digits, with
                        -, _ or . between them
                      rule: self.all(k, k.matches('^([a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$'))
                type: object
              levels:
                items:
                  description: LevelRule pins a level to a tier, or sets its compression.
                  properties:
                    compression:
                      enum:
                      - none
                      - lz4
                      - zstd
                      type: string
                    level:
                      description: L6 is every shard's last level, and L5 is about
                        a tenth of it.
                      format: int32
                      maximum: 6
                      minimum: 0
                      type: integer
                    tier:
                      maxLength: 64
                      type: string
                  required:
                  - level
                  type: object
                  x-kubernetes-validations:
                  - message: give a tier, a compression or both
                    rule: self.?tier.orValue("") != "" || has(self.compression)
                maxItems: 7
                type: array
                x-kubernetes-list-map-keys:
                - level
                x-kubernetes-list-type: map
              log:
                description: LogRule places new files of the commit log.
                properties:
                  tier:
                    maxLength: 64
                    type: string
                type: object
              migrationRate:
                description: The most bytes a second that a node migrates. Left out,
                  256MiB.
                maxLength: 48
                pattern: ^\d{1,19}( ?[Bb]?|(\.\d{1,20})? ?[KMGTPEkmgtpe][Ii]?[Bb]?)$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be at least 1MiB
                  rule: 'type(self) == int ? self >= 1048576 : !quantity(self.upperAscii().replace(''
                    '', "").replace(''B'', "").replace(''I'', ''i'').replace(''K'',
                    ''k'').replace(''ki'', ''Ki'')).isLessThan(quantity(''1Mi''))'
              nodeSelector:
                description: The nodes that it shapes, by their pools' labels and
                  kaiso.dev/pool. Left out, every node.
                properties:
                  matchExpressions:
                    items:
                      description: Requirement is one term of a selector.
                      properties:
                        key:
                          pattern: ^([a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            description: LabelValue is the value of a label.
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 256
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .values
                        message: In and NotIn need values, and Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 32
                    type: array
                    x-kubernetes-validations:
                    - message: a selector lists at most 256 values
                      rule: 'self.map(e, has(e.values) ? size(e.values) : 0).sum()
                        <= 256'
                  matchLabels:
                    additionalProperties:
                      description: LabelValue is the value of a label.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels follow the rules of Kubernetes.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: a label's name has up to 63 letters and digits, with
                        -, _ or . between them
                      rule: self.all(k, k.matches('^([a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$'))
                type: object
              overflowSize:
                description: The most that a node takes past a write stall. 0 turns
                  that off. Left out, a quarter of its largest tier, up to 16GiB.
                maxLength: 48
                pattern: ^\d{1,19}( ?[Bb]?|(\.\d{1,20})? ?[KMGTPEkmgtpe][Ii]?[Bb]?)$
                x-kubernetes-int-or-string: true
              placement:
                description: PlacementRule says where a keyspace's replicas go.
                properties:
                  leaderZone:
                    maxLength: 256
                    type: string
                  nodeSelector:
                    description: 'Selector is that of Kubernetes: all of its terms
                      must hold.'
                    properties:
                      matchExpressions:
                        items:
                          description: Requirement is one term of a selector.
                          properties:
                            key:
                              pattern: ^([a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                description: LabelValue is the value of a label.
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 256
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .values
                            message: In and NotIn need values, and Exists and DoesNotExist
                              take none
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                              && size(self.values) > 0)
                        maxItems: 32
                        type: array
                        x-kubernetes-validations:
                        - message: a selector lists at most 256 values
                          rule: 'self.map(e, has(e.values) ? size(e.values) : 0).sum()
                            <= 256'
                      matchLabels:
                        additionalProperties:
                          description: LabelValue is the value of a label.
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$
                          type: string
                        description: Labels follow the rules of Kubernetes.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: a label's name has up to 63 letters and digits,
                            with -, _ or . between them
                          rule: self.all(k, k.matches('^([a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$'))
                    type: object
                type: object
              priority:
                default: 0
                description: Where policies overlap, the highest wins, and then the
                  first name.
                format: int32
                type: integer
              tiers:
                items:
                  description: TierRule bounds the use of one tier.
                  properties:
                    cacheSize:
                      description: The most bytes of cached copies. 0 turns the tier's
                        cache off.
                      maxLength: 48
                      pattern: ^\d{1,19}( ?[Bb]?|(\.\d{1,20})? ?[KMGTPEkmgtpe][Ii]?[Bb]?)$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must not be negative
                        rule: type(self) != int || self >= 0
                    forceBelowFreePercent:
                      description: Below this they ignore the rate limit. Left out,
                        2.
                      format: int32
                      minimum: 0
                      type: integer
                    maxSharePercent:
                      description: Past this much of the tier, the keyspace's files
                        go to slower ones.
                      format: int32
                      maximum: 100
                      type: integer
                    migrateBelowFreePercent:
                      description: Files move down while less than this is free. Left
                        out, 5.
                      format: int32
                      maximum: 99
                      minimum: 0
                      type: integer
                    minSharePercent:
                      description: Up to this much of the tier, no other keyspace
                        displaces this one.
                      format: int32
                      minimum: 0
                      type: integer
                    name:
                      maxLength: 64
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give both marks or neither, with forceBelowFreePercent
                      <= migrateBelowFreePercent
                    rule: (self.?migrateBelowFreePercent.orValue(0) == 0) == (self.?forceBelowFreePercent.orValue(0)
                      == 0) && self.?forceBelowFreePercent.orValue(0) <= self.?migrateBelowFreePercent.orValue(0)
                  - message: give shares with minSharePercent <= maxSharePercent
                    rule: self.?minSharePercent.orValue(0) <= self.?maxSharePercent.orValue(100)
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
            x-kubernetes-validations:
            - fieldPath: .log
              message: 'is a whole node''s setting: move it to a policy without keyspaceSelector'
              rule: '!has(self.keyspaceSelector) || self.?log.?tier.orValue("") ==
                ""'
            - fieldPath: .migrationRate
              message: 'is a whole node''s setting: move it to a policy without keyspaceSelector'
              rule: '!has(self.keyspaceSelector) || !has(self.migrationRate)'
            - fieldPath: .overflowSize
              message: 'is a whole node''s setting: move it to a policy without keyspaceSelector'
              rule: '!has(self.keyspaceSelector) || !has(self.overflowSize)'
            - fieldPath: .tiers
              message: 'cacheSize and the free-space marks are a whole node''s settings:
                move them to a policy without keyspaceSelector'
              rule: '!has(self.keyspaceSelector) || !has(self.tiers) || self.tiers.all(t,
                !has(t.cacheSize) && t.?migrateBelowFreePercent.orValue(0) == 0)'
            - fieldPath: .keyspacePriority
              message: 'is a keyspace''s setting: add keyspaceSelector, where {} selects
                every keyspace'
              rule: has(self.keyspaceSelector) || !has(self.keyspacePriority)
            - fieldPath: .placement
              message: 'is a keyspace''s setting: add keyspaceSelector, where {} selects
                every keyspace'
              rule: has(self.keyspaceSelector) || !has(self.placement)
            - fieldPath: .tiers
              message: 'shares are a keyspace''s settings: add keyspaceSelector, where
                {} selects every keyspace'
              rule: has(self.keyspaceSelector) || !has(self.tiers) || self.tiers.all(t,
                !has(t.maxSharePercent) && t.?minSharePercent.orValue(0) == 0)
          status:
            description: TierPolicyStatus is the policy as its cluster has it.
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
              rollout:
                description: Rollout is how far a policy's latest change has come.
                properties:
                  nodes:
                    description: The nodes that it concerns.
                    format: int32
                    type: integer
                  trialNodes:
                    description: Those on which it is on trial.
                    format: int32
                    type: integer
                  updatedNodes:
                    description: Those that have it in force.
                    format: int32
                    type: integer
                  waves:
                    description: The waves begun, the canary included.
                    format: int32
                    type: integer
                type: object
            type: object
        type: object
        x-kubernetes-validations:
        - message: metadata.name has 1 to 63 of a-z, 0-9 and -
          rule: self.metadata.name.matches('^[a-z0-9][a-z0-9-]{0,62}$')
    served: true
    storage: true
    subresources:
      status: {}
