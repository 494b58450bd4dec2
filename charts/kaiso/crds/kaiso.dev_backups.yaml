---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: backups.kaiso.dev
spec:
  group: kaiso.dev
  names:
    categories:
    - kaiso
    kind: Backup
    listKind: BackupList
    plural: backups
    singular: backup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.keyspace
      name: Keyspace
      type: string
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.conditions[?(@.type=="Succeeded")].status
      name: Succeeded
      type: string
    - jsonPath: .status.lastSuccessTime
      name: Last-Success
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Backup copies a keyspace on a schedule, by running `kaiso backup`
          in Jobs.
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
            description: BackupSpec says what is copied, when and where to.
            properties:
              destination:
                description: Destination is a bucket or a volume.
                properties:
                  claimName:
                    description: A PersistentVolumeClaim, in whose folder kaiso-backups
                      they go.
                    pattern: ^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$
                    type: string
                  s3:
                    description: Bucket is a place in S3, or in a store with its API.
                    properties:
                      secretName:
                        description: A Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY,
                          and where needed AWS_REGION and AWS_ENDPOINT_URL.
                        pattern: ^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$
                        type: string
                      url:
                        description: s3://BUCKET/PREFIX
                        maxLength: 1024
                        pattern: ^s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[^$]*)?$
                        type: string
                    required:
                    - secretName
                    - url
                    type: object
                type: object
                x-kubernetes-validations:
                - message: give either s3 or claimName
                  rule: has(self.s3) != has(self.claimName)
              keep:
                default: 7
                description: How many of the keyspace's backups stay in the destination.
                format: int32
                minimum: 1
                type: integer
              keyspace:
                default: default
                pattern: ^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$
                type: string
              rate:
                description: The most bytes a second that a run reads.
                maxLength: 12
                pattern: ^[1-9]\d{0,5}(\.\d{1,2})?(Ki|[MGT]i?)B?$
                type: string
                x-kubernetes-validations:
                - message: must be at least 1MiB
                  rule: '!quantity(self.replace(''B'', "")).isLessThan(quantity(''1Mi''))'
              resources:
                description: ResourceRequirements describes the compute resource requirements.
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
              schedule:
                description: Five fields of cron, in numbers and UTC, or @hourly,
                  @daily, @weekly or @monthly.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: write minute, hour, day, month and weekday (0 to 6) as
                    in 30 2 * * *, or use @hourly, @daily, @weekly or @monthly
                  rule: self in ['@hourly', '@daily', '@weekly', '@monthly'] || size(self.split('
                    ')) == 5 && ['[0-5]?[0-9]', '[01]?[0-9]|2[0-3]', '0?[1-9]|[12][0-9]|3[01]',
                    '0?[1-9]|1[0-2]', '[0-6]'].all(i, n, (self.split(' ')[i] + ',').matches('^(([*]|('
                    + n + ')(-(' + n + '))?)(/[1-9][0-9]?)?,)+$'))
              suspend:
                description: Starts no more runs.
                type: boolean
            required:
            - destination
            - schedule
            type: object
          status:
            description: BackupStatus is how the runs have gone.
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
              lastSuccessTime:
                format: date-time
                type: string
              observedGeneration:
                description: The generation that this status is about.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name has 1 to 45 of a-z, 0-9 and -
          rule: self.metadata.name.matches('^[a-z0-9][a-z0-9-]{0,44}$')
    served: true
    storage: true
    subresources:
      status: {}
