---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: kaisoclusters.kaiso.dev
spec:
  group: kaiso.dev
  names:
    categories:
    - kaiso
    kind: KaisoCluster
    listKind: KaisoClusterList
    plural: kaisoclusters
    shortNames:
    - kc
    singular: kaisocluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.upNodes
      name: Up
      type: integer
    - jsonPath: .status.updatedNodes
      name: Updated
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Progressing")].reason
      name: Progress
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: KaisoCluster is the controllers and agents of one cluster.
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
            description: KaisoClusterSpec is the cluster that is wanted.
            properties:
              controller:
                default: {}
                description: Controller is the settings of the placement controllers,
                  of which one leads.
                properties:
                  nodeSelector:
                    additionalProperties:
                      type: string
                    type: object
                  priorityClassName:
                    type: string
                  repairAfter:
                    description: How long a node must stay down before its replicas
                      are rebuilt elsewhere. Left out, 5m.
                    maxLength: 64
                    pattern: ^(\d+(\.\d+)?(ns|us|µs|ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be at least 1s
                      rule: duration(self) >= duration('1s')
                  replicas:
                    default: 2
                    format: int32
                    maximum: 5
                    minimum: 1
                    type: integer
                  resources:
                    description: ResourceRequirements describes the compute resource
                      requirements.
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims,
                          that are used by this container.

                          This field depends on the
                          DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: |-
                                Name must match the name of one entry in pod.spec.resourceClaims of
                                the Pod where this field is used. It makes that resource available
                                inside a container.
                              type: string
                            request:
                              description: |-
                                Request is the name chosen for a request in the referenced claim.
                                If empty, everything from the claim is made available, otherwise
                                only the result of this request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Limits describes the maximum amount of compute resources allowed.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Requests describes the minimum amount of compute resources required.
                          If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                          otherwise to an implementation-defined value. Requests cannot exceed Limits.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                    type: object
                  schemeTrial:
                    description: How long a node tries a new scheme before the next
                      wave. Left out, a second for each node, from 3s to 2m.
                    maxLength: 64
                    pattern: ^(\d+(\.\d+)?(ns|us|µs|ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: give 1s to 15m
                      rule: duration(self) >= duration('1s') && duration(self) <=
                        duration('15m')
                  scrubEvery:
                    description: How often each shard is scrubbed. Left out, 168h;
                      0s sets no schedule.
                    maxLength: 64
                    pattern: ^(\d+(\.\d+)?(ns|us|µs|ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be 0s, or at least 1s
                      rule: duration(self) == duration('0s') || duration(self) >=
                        duration('1s')
                  tolerations:
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                type: object
              defaultKeyspaceReplicas:
                default: 3
                description: The replicas that the keyspace "default" is created with.
                  With 0 it is not created.
                enum:
                - 0
                - 1
                - 3
                - 5
                format: int32
                type: integer
              deletionPolicy:
                default: Retain
                description: Whether the agents' claims and the CAs go with this resource.
                enum:
                - Retain
                - Delete
                type: string
              env:
                description: Variables for the agents and the controllers, such as
                  OpenTelemetry's.
                items:
                  description: Variable is one of a process's environment.
                  properties:
                    name:
                      pattern: ^[A-Za-z_]\w*$
                      type: string
                    value:
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              etcd:
                description: Etcd is where the cluster keeps its records.
                properties:
                  endpoints:
                    description: Its members, as HOST:PORT.
                    items:
                      maxLength: 260
                      pattern: ^([A-Za-z0-9-]{1,63}(\.[A-Za-z0-9-]{1,63})*|\[[0-9A-Fa-f:]+\]):\d{1,5}$
                      type: string
                    maxItems: 9
                    minItems: 1
                    type: array
                required:
                - endpoints
                type: object
              image:
                description: Changing it updates the controllers, and then the agents
                  one at a time.
                pattern: ^\S+$
                type: string
              imagePullPolicy:
                description: PullPolicy describes a policy for if/when to pull a container
                  image
                enum:
                - Always
                - IfNotPresent
                - Never
                type: string
              imagePullSecrets:
                items:
                  description: |-
                    LocalObjectReference contains enough information to let you locate the
                    referenced object inside the same namespace.
                  properties:
                    name:
                      default: ""
                      description: |-
                        Name of the referent.
                        This field is effectively required, but due to backwards compatibility is
                        allowed to be empty. Instances of this type with an empty value here are
                        almost certainly wrong.
                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                      type: string
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              minReadySeconds:
                default: 15
                description: How long every agent must have been ready before one
                  is restarted or evicted.
                format: int32
                maximum: 86400
                minimum: 1
                type: integer
              pools:
                description: Groups of like nodes. One that is taken out is drained
                  first.
                items:
                  description: Pool is a group of nodes with the same tiers.
                  properties:
                    agent:
                      description: AgentSettings go into the agent's config as they
                        are.
                      properties:
                        engine:
                          description: AgentEngine tunes RocksDB.
                          properties:
                            backgroundThreads:
                              format: int32
                              maximum: 256
                              minimum: 1
                              type: integer
                            baseLevelSize:
                              description: Capacity is a count of bytes with a unit,
                                such as 100Gi, 100GiB or 2TB.
                              maxLength: 12
                              pattern: ^[1-9]\d{0,5}(\.\d{1,2})?(Ki|[MGT]i?)B?$
                              type: string
                            memtableSize:
                              description: Capacity is a count of bytes with a unit,
                                such as 100Gi, 100GiB or 2TB.
                              maxLength: 12
                              pattern: ^[1-9]\d{0,5}(\.\d{1,2})?(Ki|[MGT]i?)B?$
                              type: string
                            reclaimWithin:
                              description: How long expired and deleted bytes may
                                stay on disk.
                              maxLength: 64
                              pattern: ^(\d+(\.\d+)?(ns|us|µs|ms|s|m|h))+$
                              type: string
                              x-kubernetes-validations:
                              - message: must be at least 1s
                                rule: duration(self) >= duration('1s')
                            tableFileSize:
                              description: Capacity is a count of bytes with a unit,
                                such as 100Gi, 100GiB or 2TB.
                              maxLength: 12
                              pattern: ^[1-9]\d{0,5}(\.\d{1,2})?(Ki|[MGT]i?)B?$
                              type: string
                          type: object
                        keepSchedulingPolicy:
                          description: Keeps a busy agent from the kernel's batch
                            policy. For nodes whose cores other programs keep busy.
                          type: boolean
                        log:
                          description: AgentLog says what the agent logs.
                          properties:
                            format:
                              enum:
                              - text
                              - json
                              type: string
                            level:
                              enum:
                              - debug
                              - info
                              - warn
                              - error
                              type: string
                          type: object
                        memory:
                          description: AgentMemory bounds the agent's memory.
                          properties:
                            budget:
                              description: Left out, four fifths of the memory limit,
                                if there is one.
                              maxLength: 12
                              pattern: ^[1-9]\d{0,5}(\.\d{1,2})?(Ki|[MGT]i?)B?$
                              type: string
                              x-kubernetes-validations:
                              - message: must be at least 512MiB
                                rule: '!quantity(self.replace(''B'', "")).isLessThan(quantity(''512Mi''))'
                          type: object
                        replication:
                          description: AgentReplication bounds what it takes to keep
                            replicas.
                          properties:
                            logSize:
                              description: Capacity is a count of bytes with a unit,
                                such as 100Gi, 100GiB or 2TB.
                              maxLength: 12
                              pattern: ^[1-9]\d{0,5}(\.\d{1,2})?(Ki|[MGT]i?)B?$
                              type: string
                              x-kubernetes-validations:
                              - message: give 1MiB to 4GiB
                                rule: '!quantity(self.replace(''B'', "")).isLessThan(quantity(''1Mi''))
                                  && !quantity(self.replace(''B'', "")).isGreaterThan(quantity(''4Gi''))'
                            scrubRate:
                              description: The most bytes a second that scrubs read.
                              maxLength: 12
                              pattern: ^[1-9]\d{0,5}(\.\d{1,2})?(Ki|[MGT]i?)B?$
                              type: string
                              x-kubernetes-validations:
                              - message: must be at least 1MiB
                                rule: '!quantity(self.replace(''B'', "")).isLessThan(quantity(''1Mi''))'
                            snapshotRate:
                              description: The most bytes of snapshots a second.
                              maxLength: 12
                              pattern: ^[1-9]\d{0,5}(\.\d{1,2})?(Ki|[MGT]i?)B?$
                              type: string
                              x-kubernetes-validations:
                              - message: must be at least 1MiB
                                rule: '!quantity(self.replace(''B'', "")).isLessThan(quantity(''1Mi''))'
                          type: object
                        skipProfiling:
                          description: Leaves devices unmeasured until `kaiso profile`.
                          type: boolean
                      type: object
                    labels:
                      additionalProperties:
                        description: LabelValue is the value of a label.
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$
                        type: string
                      description: What a TierPolicy's nodeSelector sees, beside kaiso.dev/pool.
                      maxProperties: 32
                      type: object
                      x-kubernetes-validations:
                      - message: a label's name has up to 63 letters and digits, with
                          -, _ or . between them
                        rule: self.all(k, k.matches('^([a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$'))
                    name:
                      maxLength: 20
                      pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: other pods have this name
                        rule: '!(self in [''controller'', ''etcd''])'
                    nodeSelector:
                      additionalProperties:
                        type: string
                      type: object
                    nodes:
                      description: Lowering it drains the newest nodes, and then deletes
                        their pods and claims.
                      format: int32
                      maximum: 500
                      minimum: 0
                      type: integer
                    priorityClassName:
                      type: string
                    resources:
                      description: ResourceRequirements describes the compute resource
                        requirements.
                      properties:
                        claims:
                          description: |-
                            Claims lists the names of resources, defined in spec.resourceClaims,
                            that are used by this container.

                            This field depends on the
                            DynamicResourceAllocation feature gate.

                            This field is immutable. It can only be set for containers.
                          items:
                            description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                            properties:
                              name:
                                description: |-
                                  Name must match the name of one entry in pod.spec.resourceClaims of
                                  the Pod where this field is used. It makes that resource available
                                  inside a container.
                                type: string
                              request:
                                description: |-
                                  Request is the name chosen for a request in the referenced claim.
                                  If empty, everything from the claim is made available, otherwise
                                  only the result of this request.
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        limits:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: |-
                            Limits describes the maximum amount of compute resources allowed.
                            More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                          type: object
                        requests:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: |-
                            Requests describes the minimum amount of compute resources required.
                            If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                            otherwise to an implementation-defined value. Requests cannot exceed Limits.
                            More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                          type: object
                      type: object
                    shareMachines:
                      description: Lets its agents run on a machine that has another
                        of the cluster's, so that one failure may take several replicas.
                      type: boolean
                    tiers:
                      description: Fastest first.
                      items:
                        description: Tier is one or more like devices of each node,
                          from a storage class or from host paths.
                        properties:
                          allowVolatile:
                            description: Accepts tmpfs for data, which a power cut
                              empties.
                            type: boolean
                          buffered:
                            description: Reads tables through the page cache, in place
                              of direct I/O.
                            type: boolean
                          devices:
                            description: How many claims each node has. Left out,
                              1.
                            format: int32
                            maximum: 24
                            minimum: 1
                            type: integer
                          driver:
                            default: posix
                            enum:
                            - posix
                            - pmem
                            type: string
                          hostPaths:
                            description: Folders on each machine, one for each device,
                              that user 65532 may write. Data there keeps a pod on
                              its machine.
                            items:
                              maxLength: 256
                              pattern: ^(/\.?[^/.][^/]*)+/?$
                              type: string
                            maxItems: 24
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: set
                          name:
                            description: Policies use it.
                            maxLength: 16
                            pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                            type: string
                          role:
                            default: data
                            description: A cache holds copies alone, so it ties a
                              pod to no machine, and may come back blank.
                            enum:
                            - data
                            - cache
                            type: string
                            x-kubernetes-validations:
                            - message: 'is fixed: give the new tier another name'
                              rule: self == oldSelf
                          size:
                            description: Of each device. Kaiso fills a claim to nine
                              tenths, which leaves room for its file system.
                            maxLength: 12
                            pattern: ^[1-9]\d{0,5}(\.\d{1,2})?(Ki|[MGT]i?)B?$
                            type: string
                            x-kubernetes-validations:
                            - message: must be at least 64MiB
                              rule: '!quantity(self.replace(''B'', "")).isLessThan(quantity(''64Mi''))'
                          storageClassName:
                            description: With neither this nor hostPaths, the default
                              class.
                            maxLength: 253
                            pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        - size
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .hostPaths
                          message: give either hostPaths, or storageClassName and
                            devices
                          rule: '!has(self.hostPaths) || !has(self.storageClassName)
                            && !has(self.devices)'
                        - message: 'a data tier keeps its storage class or its host
                            paths: add a pool with the new ones, and take this one
                            out'
                          rule: oldSelf.role == 'cache' || has(self.storageClassName)
                            == has(oldSelf.storageClassName) && (!has(self.storageClassName)
                            || self.storageClassName == oldSelf.storageClassName)
                            && has(self.hostPaths) == has(oldSelf.hostPaths)
                        - message: a data tier may gain devices, but not lose them
                          rule: oldSelf.role == 'cache' || self.?devices.orValue(1)
                            >= oldSelf.?devices.orValue(1) && (!has(oldSelf.hostPaths)
                            || !has(self.hostPaths) || oldSelf.hostPaths.all(p, p
                            in self.hostPaths))
                        - fieldPath: .size
                          message: a claim cannot shrink
                          rule: oldSelf.role == 'cache' || has(self.hostPaths) ||
                            !quantity(self.size.replace('B', "")).isLessThan(quantity(oldSelf.size.replace('B',
                            "")))
                      maxItems: 8
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      x-kubernetes-validations:
                      - message: give at least one tier with the role data
                        rule: self.exists(t, t.role == 'data')
                      - message: 'a data tier cannot be removed: add a pool without
                          it, and take this one out'
                        rule: oldSelf.all(o, o.role == 'cache' || self.exists(t, t.name
                          == o.name && t.role == 'data'))
                    tolerations:
                      items:
                        description: |-
                          The pod this Toleration is attached to tolerates any taint that matches
                          the triple <key,value,effect> using the matching operator <operator>.
                        properties:
                          effect:
                            description: |-
                              Effect indicates the taint effect to match. Empty means match all taint effects.
                              When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: |-
                              Key is the taint key that the toleration applies to. Empty means match all taint keys.
                              If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                            type: string
                          operator:
                            description: |-
                              Operator represents a key's relationship to the value.
                              Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                              Exists is equivalent to wildcard for value, so that a pod can
                              tolerate all taints of a particular category.
                              Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                            type: string
                          tolerationSeconds:
                            description: |-
                              TolerationSeconds represents the period of time the toleration (which must be
                              of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                              it is not set, which means tolerate the taint forever (do not evict). Zero and
                              negative values will be treated as 0 (evict immediately) by the system.
                            format: int64
                            type: integer
                          value:
                            description: |-
                              Value is the taint value the toleration matches to.
                              If the operator is Exists, the value should be empty, otherwise just a regular string.
                            type: string
                        type: object
                      type: array
                  required:
                  - name
                  - nodes
                  - tiers
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .resources
                    message: an agent needs a memory limit of at least 640Mi
                    rule: 'has(self.agent) && has(self.agent.memory) && has(self.agent.memory.budget)
                      || !has(self.resources) || !has(self.resources.limits) || !(''memory''
                      in self.resources.limits) || (type(self.resources.limits[''memory''])
                      == int ? self.resources.limits[''memory''] >= 671088640 : !quantity(self.resources.limits[''memory'']).isLessThan(quantity(''640Mi'')))'
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              tls:
                default: Operator
                description: |-
                  Who makes the certificates' Secrets: the Operator with its own CAs, or something External such as cert-manager.
                  Disabled also turns access control off.
                enum:
                - Operator
                - External
                - Disabled
                type: string
                x-kubernetes-validations:
                - message: 'a running cluster cannot mix processes with and without
                    TLS: delete the resource, which keeps the data, and create it
                    again'
                  rule: (self == 'Disabled') == (oldSelf == 'Disabled')
            required:
            - etcd
            - image
            - pools
            type: object
            x-kubernetes-validations:
            - fieldPath: .pools
              message: the pools need at least one node in all, and as many as defaultKeyspaceReplicas
              rule: self.pools.map(p, p.nodes).sum() >= self.defaultKeyspaceReplicas
                && self.pools.exists(p, p.nodes > 0)
          status:
            description: KaisoClusterStatus is the cluster as the operator last saw
              it.
            properties:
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
              endpoint:
                description: Where clients in the Kubernetes cluster connect.
                type: string
              nodes:
                description: The nodes that it has, those that are leaving included.
                format: int32
                type: integer
              observedGeneration:
                description: The generation that this status is about.
                format: int64
                type: integer
              upNodes:
                description: Those that have joined and are up.
                format: int32
                type: integer
              updatedNodes:
                description: Those whose pods are as the spec says.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name has 1 to 30 of a-z, 0-9 and -, with a letter first
          rule: self.metadata.name.matches('^[a-z][a-z0-9-]{0,29}$')
    served: true
    storage: true
    subresources:
      status: {}
