# The chart's values. main.go adds `cluster`, and the definitions `resources` and `tolerations`, from the KaisoCluster's
# schema, and closes each object that lists its properties.
$schema: http://json-schema.org/draft-07/schema#
type: object
required: [image, cluster, tls, etcd, operator, networkPolicy, monitoring]
definitions:
  duration: {type: string, pattern: '^([1-9][0-9]*(h|m|s|ms))+$'}
  name: {type: string, maxLength: 253, pattern: '^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$'}
  labels:
    type: object
    additionalProperties: {type: string, maxLength: 63, pattern: '^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$'}
  issuer:
    type: object
    dependencies: {kind: [name], group: [name]}
    properties:
      name: {$ref: '#/definitions/name'}
      kind: {type: string}
      group: {type: string}
  selector:
    type: object
    properties:
      matchLabels: {$ref: '#/definitions/labels'}
      matchExpressions:
        type: array
        items:
          type: object
          required: [key, operator]
          properties:
            key: {type: string}
            operator: {enum: [In, NotIn, Exists, DoesNotExist]}
            values: {type: array, items: {type: string}}
  peers:
    type: array
    items:
      type: object
      minProperties: 1
      properties:
        podSelector: {$ref: '#/definitions/selector'}
        namespaceSelector: {$ref: '#/definitions/selector'}
        ipBlock:
          type: object
          required: [cidr]
          properties:
            cidr: {type: string}
            except: {type: array, items: {type: string}}
  monitored:
    type: object
    properties:
      enabled: {type: boolean}
      labels: {$ref: '#/definitions/labels'}
properties:
  global: {type: object}
  image:
    type: object
    required: [repository, pullPolicy]
    properties:
      repository: {type: string, pattern: '^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$'}
      tag: {type: string, pattern: '^(\w[\w.-]{0,127}(@sha256:[0-9a-f]{64})?)?$'}
      pullPolicy: {enum: [Always, IfNotPresent, Never]}
      pullSecrets:
        type: array
        items: {type: object, required: [name], properties: {name: {$ref: '#/definitions/name'}}}
  tls:
    type: object
    required: [source, certManager]
    properties:
      source: {enum: [Operator, CertManager, External, Disabled]}
      certManager:
        type: object
        required: [duration]
        properties:
          clusterIssuer: {$ref: '#/definitions/issuer'}
          clientIssuer: {$ref: '#/definitions/issuer'}
          duration: {type: string, pattern: '^[1-9][0-9]*h$'}
  etcd:
    type: object
    required: [size]
    properties:
      endpoints:
        type: array
        uniqueItems: true
        items: {type: string, pattern: '^([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\]):[0-9]{1,5}$'}
      storageClassName: {$ref: '#/definitions/name'}
      size: {type: string, pattern: '^[1-9][0-9]*(Mi|Gi|Ti|M|G|T)$'}
      shareMachines: {type: boolean}
      resources: {$ref: '#/definitions/resources'}
      nodeSelector: {$ref: '#/definitions/labels'}
      tolerations: {$ref: '#/definitions/tolerations'}
      priorityClassName: {$ref: '#/definitions/name'}
  operator:
    type: object
    required: [replicas, poll]
    properties:
      replicas: {type: integer, minimum: 0, maximum: 5}
      poll: {type: string, pattern: '^([1-9][0-9]{2,3}ms|([1-9]|[1-5][0-9]|60)s|1m)$'}
      upgradeCRDs: {type: boolean}
      resources: {$ref: '#/definitions/resources'}
      nodeSelector: {$ref: '#/definitions/labels'}
      tolerations: {$ref: '#/definitions/tolerations'}
      priorityClassName: {$ref: '#/definitions/name'}
  networkPolicy:
    type: object
    properties:
      enabled: {type: boolean}
      clients: {$ref: '#/definitions/peers'}
      scrapers: {$ref: '#/definitions/peers'}
  monitoring:
    type: object
    required: [serviceMonitor, rules, dashboards]
    properties:
      serviceMonitor:
        type: object
        required: [interval]
        properties:
          enabled: {type: boolean}
          interval: {$ref: '#/definitions/duration'}
          labels: {$ref: '#/definitions/labels'}
      rules: {$ref: '#/definitions/monitored'}
      dashboards: {$ref: '#/definitions/monitored'}
