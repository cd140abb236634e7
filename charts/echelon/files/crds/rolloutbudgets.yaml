---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutbudgets.echelon.dev
spec:
  group: echelon.dev
  names:
    categories:
    - echelon
    kind: RolloutBudget
    plural: rolloutbudgets
    singular: rolloutbudget
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.rollouts
      name: Rollouts
      type: integer
    - jsonPath: .status.changing
      name: Changing
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Limits how much several rollouts may change at once, on top of their stages'
          own limits.
        properties:
          spec:
            description: >-
              Limits how much several rollouts may change at once, on top of their stages'
              own limits.
            properties:
              clusters:
                description: "The clusters that it protects. Default: every cluster."
                properties:
                  selector:
                    description: "Matches the labels of Argo CD's cluster secrets. Default: all of them."
                    nullable: true
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          description: A requirement on one label.
                          properties:
                            key:
                              description: The label's key.
                              maxLength: 317
                              minLength: 1
                              pattern: ^([a-z\d]([-a-z\d.]*[a-z\d])?/)?[^\W_]([-\w.]{0,61}[^\W_])?$
                              type: string
                            operator:
                              description: "`In`, `NotIn`, `Exists` or `DoesNotExist`. `NotIn` also matches when the label is absent."
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values for `In` and `NotIn`; the other operators take none.
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 1000
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: has an unknown or empty key; the keys here are key, operator, values
                            rule: >-
                              size(dyn(self)) ==
                              (has(self.key)?1:0)+(has(self.operator)?1:0)+(has(self.values)?1:0)
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 32
                        nullable: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          nullable: true
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        description: Labels that must all be present, with these values.
                        maxProperties: 32
                        nullable: true
                        type: object
                        x-kubernetes-validations:
                        - message: a label has no value; give it one
                          rule: self.all(key, type(self[key]) == string)
                        - message: each key must be a label key, such as region or example.com/region
                          rule: >-
                            self.all(key,
                            key.matches(r'^([a-z\d]([-a-z\d.]*[a-z\d])?/)?[^\W_]([-\w.]{0,61}[^\W_])?$'))
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: has an unknown or empty key; the keys here are matchExpressions, matchLabels
                      rule: size(dyn(self)) == (has(self.matchExpressions)?1:0)+(has(self.matchLabels)?1:0)
                  topologyKey:
                    description: >-
                      The label whose values are the domains, such as `region`. The clusters that
                      lack it form one domain.
                    maxLength: 317
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be a label key, such as region or example.com/region
                      rule: self.matches(r'^([a-z\d]([-a-z\d.]*[a-z\d])?/)?[^\W_]([-\w.]{0,61}[^\W_])?$')
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: has an unknown or empty key; the keys here are selector, topologyKey
                  rule: size(dyn(self)) == (has(self.selector)?1:0)+(has(self.topologyKey)?1:0)
              maxRolloutsPerCluster:
                description: "How many rollouts may be changing one cluster at once, from 1 to 1000. Default: no limit."
                format: int32
                maximum: 1000
                minimum: 1
                type: integer
              maxUnavailable:
                description: "How many clusters may be changing at once, all rollouts together. A percentage is of the budget's clusters. Default: no limit."
                maximum: 2147483647
                minimum: 0
                pattern: ^(0|[1-9]\d{0,8}|[1-9]?\d%|100%)$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: a percentage must be a whole number up to 100%
                  rule: type(self) in [int] || !self.endsWith('%') || size(self) <= 3 || self == '100%'
                - message: must be a count from 1, or a percentage from 1% to 100%
                  rule: self != 0 && self != '0' && self != '0%'
              maxUnavailablePerDomain:
                description: "The same within each domain of `clusters.topologyKey`. Default: no limit."
                maximum: 2147483647
                minimum: 0
                pattern: ^(0|[1-9]\d{0,8}|[1-9]?\d%|100%)$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: a percentage must be a whole number up to 100%
                  rule: type(self) in [int] || !self.endsWith('%') || size(self) <= 3 || self == '100%'
                - message: must be a count from 1, or a percentage from 1% to 100%
                  rule: self != 0 && self != '0' && self != '0%'
              rollouts:
                description: "The rollouts that share the budget. Default: every rollout of the namespace."
                properties:
                  selector:
                    description: "Matches the labels of the ProgressiveRollouts. Default: all of them."
                    nullable: true
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          description: A requirement on one label.
                          properties:
                            key:
                              description: The label's key.
                              maxLength: 317
                              minLength: 1
                              pattern: ^([a-z\d]([-a-z\d.]*[a-z\d])?/)?[^\W_]([-\w.]{0,61}[^\W_])?$
                              type: string
                            operator:
                              description: "`In`, `NotIn`, `Exists` or `DoesNotExist`. `NotIn` also matches when the label is absent."
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values for `In` and `NotIn`; the other operators take none.
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 1000
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: has an unknown or empty key; the keys here are key, operator, values
                            rule: >-
                              size(dyn(self)) ==
                              (has(self.key)?1:0)+(has(self.operator)?1:0)+(has(self.values)?1:0)
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 32
                        nullable: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          nullable: true
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        description: Labels that must all be present, with these values.
                        maxProperties: 32
                        nullable: true
                        type: object
                        x-kubernetes-validations:
                        - message: a label has no value; give it one
                          rule: self.all(key, type(self[key]) == string)
                        - message: each key must be a label key, such as region or example.com/region
                          rule: >-
                            self.all(key,
                            key.matches(r'^([a-z\d]([-a-z\d.]*[a-z\d])?/)?[^\W_]([-\w.]{0,61}[^\W_])?$'))
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: has an unknown or empty key; the keys here are matchExpressions, matchLabels
                      rule: size(dyn(self)) == (has(self.matchExpressions)?1:0)+(has(self.matchLabels)?1:0)
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: has an unknown or empty key; the keys here are selector
                  rule: size(dyn(self)) == (has(self.selector)?1:0)
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: >-
                has an unknown or empty key; the keys here are clusters, maxRolloutsPerCluster,
                maxUnavailable, maxUnavailablePerDomain, rollouts
              rule: >-
                size(dyn(self)) ==
                (has(self.clusters)?1:0)+(has(self.maxRolloutsPerCluster)?1:0)+(has(self.maxUnavailable)?1:0)+(has(self.maxUnavailablePerDomain)?1:0)+(has(self.rollouts)?1:0)
            - message: >-
                maxUnavailablePerDomain needs clusters.topologyKey, the label whose values are
                the domains
              rule: "!has(self.maxUnavailablePerDomain) || has(self.clusters) && has(self.clusters.topologyKey)"
          status:
            description: >-
              Who holds the budget, and who waits for it. Written by the controller, which
              never reads it back.
            properties:
              changing:
                description: How many of those clusters are changing.
                format: uint32
                minimum: 0.0
                type: integer
              clusters:
                description: How many clusters it selects.
                format: uint32
                minimum: 0.0
                type: integer
              conditions:
                description: Ready, which is False if the budget is invalid, spans shards or selects nothing.
                items:
                  description: One aspect of the rollout's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: Ready, Reconciling or Stalled.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              holders:
                description: The first few rollouts that are changing its clusters.
                items:
                  description: A rollout that is changing some of a budget's clusters.
                  properties:
                    changing:
                      description: How many of the budget's clusters it is changing.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    clusters:
                      description: The first few of them.
                      items:
                        type: string
                      type: array
                    rollout:
                      description: The rollout's name.
                      type: string
                  required:
                  - changing
                  - clusters
                  - rollout
                  type: object
                type: array
              message:
                description: What is happening, or what is wrong with the budget.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              rollouts:
                description: How many rollouts it selects.
                format: uint32
                minimum: 0.0
                type: integer
              waiters:
                description: The first few rollouts that wait for it, in the order of their turns.
                items:
                  description: A rollout that waits for a budget.
                  properties:
                    behind:
                      description: The rollout that goes before it there.
                      type: string
                    cluster:
                      description: The cluster that it would take first.
                      type: string
                    expedited:
                      description: True if its run is expedited, and so goes before the others.
                      type: boolean
                    rollout:
                      description: The rollout's name.
                      type: string
                    since:
                      description: Since when it has waited.
                      format: date-time
                      type: string
                  required:
                  - behind
                  - cluster
                  - rollout
                  - since
                  type: object
                type: array
              waiting:
                description: How many rollouts wait for it.
                format: uint32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: RolloutBudget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
