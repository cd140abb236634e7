---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutpolicies.echelon.dev
spec:
  group: echelon.dev
  names:
    categories:
    - echelon
    kind: RolloutPolicy
    plural: rolloutpolicies
    singular: rolloutpolicy
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Stages and settings that many rollouts share through `policyRef`.
        properties:
          spec:
            description: Stages and settings that many rollouts share through `policyRef`.
            properties:
              afterRollback:
                description: "After a rollback, an undo or a hotfix: `Hold` starts nothing until `echelon retry`, `Continue` takes the next commit. Default: Hold."
                enum:
                - Hold
                - Continue
                type: string
              drift:
                description: "When a cluster departs from what was deployed: `Report` says so, `Repair` also syncs it back, within its stage's budget and windows. Default: Report."
                enum:
                - Report
                - Repair
                type: string
              expedite:
                description: "What `echelon expedite` may do beyond skipping bakes and windows. Default: nothing more."
                properties:
                  anyRevision:
                    description: "`--revision` may name a revision that no run has pinned, such as a fix that was cut from the good release. Default: false."
                    type: boolean
                  firstStage:
                    description: "`--from` may begin the run at this stage or an earlier one. Default: only at the first."
                    maxLength: 63
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be one line, with no space at either end
                      rule: self.matches(r'^[^ \p{Cc}](\P{Cc}*[^ \p{Cc}])?$')
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: has an unknown or empty key; the keys here are anyRevision, firstStage
                  rule: size(dyn(self)) == (has(self.anyRevision)?1:0)+(has(self.firstStage)?1:0)
              historyLimit:
                description: "How many finished runs to remember, from 1 to 50. Default: 10."
                format: int32
                maximum: 50
                minimum: 1
                type: integer
              maxDegraded:
                description: "A cluster that is Degraded this long after its sync has failed. Default: 2m."
                maxLength: 32
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                  rule: >-
                    self.matches(r'^(0|( *\d+(\.\d+)?
                    *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
              minHealthy:
                description: "How long a cluster must stay Healthy before it counts as done. Default: 5s."
                maxLength: 32
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                  rule: >-
                    self.matches(r'^(0|( *\d+(\.\d+)?
                    *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
              onFailure:
                description: "When a run fails: `Halt` leaves everything as it is, `RollbackFailed` returns the failed clusters to their last good release, `RollbackStage` the whole stage, `RollbackAll` every app. Default: Halt."
                enum:
                - Halt
                - RollbackFailed
                - RollbackStage
                - RollbackAll
                type: string
              onNewRelease:
                description: "When a newer release lands during a run: `Restart` begins again from the first stage, `Finish` lets the run end first, `Pipeline` sends it after the run, stage by stage. Default: Restart."
                enum:
                - Restart
                - Finish
                - Pipeline
                type: string
              progressDeadline:
                description: "A cluster that is not done this long after it was admitted has failed. Waiting for a person, a window or peers does not count. Default: 10m."
                maxLength: 32
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                  rule: >-
                    self.matches(r'^(0|( *\d+(\.\d+)?
                    *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                - message: must be longer than zero, such as 30s
                  rule: self.matches('[1-9]')
              reapplyEvery:
                description: "How often an app that is behind the branch is synced to what it runs again, without hooks. Such an app reads OutOfSync whatever it runs, so drift hides there. Default: never."
                maxLength: 32
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                  rule: >-
                    self.matches(r'^(0|( *\d+(\.\d+)?
                    *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                - message: must be longer than zero, such as 30s
                  rule: self.matches('[1-9]')
              requeue:
                description: "Which clusters are drained, and how long to wait for them. Default: none is drained."
                properties:
                  attempts:
                    description: "How many attempts to wait for. Default: no limit."
                    format: int32
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  interval:
                    description: "The length of one attempt. An undrained cluster is picked up at once. Default: 5m."
                    maxLength: 32
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                      rule: >-
                        self.matches(r'^(0|( *\d+(\.\d+)?
                        *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                    - message: must be longer than zero, such as 30s
                      rule: self.matches('[1-9]')
                  onExhausted:
                    description: "After the last attempt: `Fail` fails the run, `Skip` goes on and lets the cluster catch up when it is undrained. Default: Fail."
                    enum:
                    - Fail
                    - Skip
                    type: string
                  selector:
                    description: >-
                      The labels of a drained cluster, which gets no sync while it matches. Must not
                      be empty.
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
                    - message: must not be empty, or every cluster would count as drained
                      rule: >-
                        has(self.matchLabels) && size(self.matchLabels) > 0 ||
                        has(self.matchExpressions) && size(self.matchExpressions) > 0
                required:
                - selector
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: >-
                    has an unknown or empty key; the keys here are attempts, interval, onExhausted,
                    selector
                  rule: >-
                    size(dyn(self)) ==
                    (has(self.attempts)?1:0)+(has(self.interval)?1:0)+(has(self.onExhausted)?1:0)+(has(self.selector)?1:0)
              rollback:
                description: How a rollback goes.
                properties:
                  maxUnavailable:
                    description: "How many of a stage's clusters may return at once, as a count or a percentage. Stages still go latest first. Default: each stage's own budgets."
                    maximum: 2147483647
                    minimum: 0
                    pattern: ^(0|[1-9]\d{0,8}|[1-9]?\d%|100%)$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: a percentage must be a whole number up to 100%
                      rule: type(self) in [int] || !self.endsWith('%') || size(self) <= 3 || self == '100%'
                    - message: must be a count from 1, or a percentage from 1% to 100%
                      rule: self != 0 && self != '0' && self != '0%'
                  prune:
                    description: "Delete the resources that the good release lacks. Default: `sync.prune`."
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: has an unknown or empty key; the keys here are maxUnavailable, prune
                  rule: size(dyn(self)) == (has(self.maxUnavailable)?1:0)+(has(self.prune)?1:0)
              stages:
                description: "The stages that a release passes, in order: from 1 to 50. A rollout without `policyRef` must have them."
                items:
                  description: One step of a release's trip across the fleet.
                  properties:
                    applications:
                      description: "Which of each cluster's Applications the stage syncs. Default: all, at once."
                      properties:
                        maxParallel:
                          description: "How many of one cluster's Applications sync at once, as a count or a percentage. Default: 100%."
                          maximum: 2147483647
                          minimum: 0
                          pattern: ^(0|[1-9]\d{0,8}|[1-9]?\d%|100%)$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: a percentage must be a whole number up to 100%
                            rule: type(self) in [int] || !self.endsWith('%') || size(self) <= 3 || self == '100%'
                          - message: must be a count from 1, or a percentage from 1% to 100%
                            rule: self != 0 && self != '0' && self != '0%'
                        selector:
                          description: "Selects by the Applications' labels. Default: all of them."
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
                      - message: has an unknown or empty key; the keys here are maxParallel, selector
                        rule: size(dyn(self)) == (has(self.maxParallel)?1:0)+(has(self.selector)?1:0)
                    approval:
                      description: "`Manual` holds the stage's first sync until `echelon approve`. Default: None."
                      enum:
                      - None
                      - Manual
                      type: string
                    bake:
                      description: "How long each cluster runs the release, once done, before the stage passes. Default: none."
                      maxLength: 32
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                        rule: >-
                          self.matches(r'^(0|( *\d+(\.\d+)?
                          *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                    checks:
                      description: "Up to 16 checks. They run during the bake and before each in-cluster step, and each must pass once after the bake's end. Default: none."
                      items:
                        description: "A question that a release must pass: give `prometheus` or `webhook`."
                        properties:
                          failureLimit:
                            description: "How many failures are tolerated, up to 100. Default: 0."
                            format: int32
                            maximum: 100
                            minimum: 0
                            type: integer
                          interval:
                            description: "The time between two calls. Default: 1m."
                            maxLength: 32
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                              rule: >-
                                self.matches(r'^(0|( *\d+(\.\d+)?
                                *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                            - message: must be longer than zero, such as 30s
                              rule: self.matches('[1-9]')
                          name:
                            description: Free text of up to 63 characters, unique in the stage.
                            maxLength: 63
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: must be one line, with no space at either end
                              rule: self.matches(r'^[^ \p{Cc}](\P{Cc}*[^ \p{Cc}])?$')
                          prometheus:
                            description: Compare an instant query with a threshold.
                            properties:
                              max:
                                description: The highest value that passes.
                                format: double
                                type: number
                              min:
                                description: The lowest value that passes. Give `min`, `max` or both.
                                format: double
                                type: number
                              query:
                                description: >-
                                  PromQL that gives a scalar or a vector. With `${cluster}`, `${app}` or
                                  `${labels.KEY}` inside a quoted string, the check runs for each cluster.
                                maxLength: 2048
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: the placeholders are ${cluster}, ${app} and ${labels.KEY}
                                  rule: self.matches(r'^([^$]|\$[^{]|\$\{(cluster|app|labels\.[^}]+|\d+)\})*$')
                              secretRef:
                                description: "Credentials, headers and a CA for the call. Default: none."
                                properties:
                                  name:
                                    description: "A Secret of the rollout's namespace, labelled `echelon.dev/secret-type: check`. Its keys, all optional: `token`, or `username` and `password`; `ca.crt`; `header.NAME`."
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                    x-kubernetes-validations:
                                    - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                                      rule: self.matches(r'^[a-z\d]([-a-z\d.]*[a-z\d])?$')
                                required:
                                - name
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - message: has an unknown or empty key; the keys here are name
                                  rule: size(dyn(self)) == (has(self.name)?1:0)
                              url:
                                description: >-
                                  The server's base URL, without /api/v1/query. The controller must allow it with
                                  `--allow-check-url`. It may hold placeholders, like `query`.
                                maxLength: 1024
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: the placeholders are ${cluster}, ${app} and ${labels.KEY}
                                  rule: self.matches(r'^([^$]|\$[^{]|\$\{(cluster|app|labels\.[^}]+|\d+)\})*$')
                                - message: "must be a URL that starts with http:// or https://, with no credentials, space or #"
                                  rule: self.matches(r'^https?://[^/@?#\s\\]+([/?][^#\s\\]*)?$')
                            required:
                            - query
                            - url
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - message: has an unknown or empty key; the keys here are max, min, query, secretRef, url
                              rule: >-
                                size(dyn(self)) ==
                                (has(self.max)?1:0)+(has(self.min)?1:0)+(has(self.query)?1:0)+(has(self.secretRef)?1:0)+(has(self.url)?1:0)
                            - message: give min, max or both
                              rule: has(self.min) || has(self.max)
                            - message: max must not be below min
                              rule: "!has(self.min) || !has(self.max) || self.min <= self.max"
                          webhook:
                            description: Ask a service of your own.
                            properties:
                              secretRef:
                                description: "Credentials, headers and a CA for the call. Default: none."
                                properties:
                                  name:
                                    description: "A Secret of the rollout's namespace, labelled `echelon.dev/secret-type: check`. Its keys, all optional: `token`, or `username` and `password`; `ca.crt`; `header.NAME`."
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                    x-kubernetes-validations:
                                    - message: "must be an object's name: lower-case letters, digits, '-' and '.'"
                                      rule: self.matches(r'^[a-z\d]([-a-z\d.]*[a-z\d])?$')
                                required:
                                - name
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - message: has an unknown or empty key; the keys here are name
                                  rule: size(dyn(self)) == (has(self.name)?1:0)
                              url:
                                description: >-
                                  Where to post. The controller must allow it with `--allow-check-url`. With
                                  `${cluster}`, `${app}` or `${labels.KEY}`, the check runs for each cluster.
                                maxLength: 1024
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: the placeholders are ${cluster}, ${app} and ${labels.KEY}
                                  rule: self.matches(r'^([^$]|\$[^{]|\$\{(cluster|app|labels\.[^}]+|\d+)\})*$')
                                - message: "must be a URL that starts with http:// or https://, with no credentials, space or #"
                                  rule: self.matches(r'^https?://[^/@?#\s\\]+([/?][^#\s\\]*)?$')
                            required:
                            - url
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - message: has an unknown or empty key; the keys here are secretRef, url
                              rule: size(dyn(self)) == (has(self.secretRef)?1:0)+(has(self.url)?1:0)
                        required:
                        - name
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: >-
                            has an unknown or empty key; the keys here are failureLimit, interval, name,
                            prometheus, webhook
                          rule: >-
                            size(dyn(self)) ==
                            (has(self.failureLimit)?1:0)+(has(self.interval)?1:0)+(has(self.name)?1:0)+(has(self.prometheus)?1:0)+(has(self.webhook)?1:0)
                        - message: give either prometheus or webhook
                          rule: has(self.prometheus) != has(self.webhook)
                      maxItems: 16
                      type: array
                      x-kubernetes-validations:
                      - message: two checks have the same name; give each its own
                        rule: self.all(a, self.exists_one(b, a.name == b.name))
                    clusters:
                      description: "Which clusters the stage chooses from, and how it spreads over them. Default: all, by name."
                      properties:
                        maxClustersPerDomain:
                          description: "How many clusters the stage takes from each domain, as a count or a percentage. Needs `topologyKey`. Default: no limit."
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
                          description: "How many clusters of one domain may be in flight at once, as a count or a percentage. Needs `topologyKey`. Default: no limit."
                          maximum: 2147483647
                          minimum: 0
                          pattern: ^(0|[1-9]\d{0,8}|[1-9]?\d%|100%)$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: a percentage must be a whole number up to 100%
                            rule: type(self) in [int] || !self.endsWith('%') || size(self) <= 3 || self == '100%'
                          - message: must be a count from 1, or a percentage from 1% to 100%
                            rule: self != 0 && self != '0' && self != '0%'
                        selector:
                          description: "Selects by the labels of Argo CD's cluster secrets. Default: every cluster."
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
                        splitBy:
                          description: "Run the stage once for each value of a label. Each value has its own budgets, bake and checks, under one approval. Default: no split."
                          properties:
                            key:
                              description: The cluster label to split by.
                              maxLength: 317
                              minLength: 1
                              type: string
                              x-kubernetes-validations:
                              - message: must be a label key, such as region or example.com/region
                                rule: self.matches(r'^([a-z\d]([-a-z\d.]*[a-z\d])?/)?[^\W_]([-\w.]{0,61}[^\W_])?$')
                            order:
                              description: "The values that go first; the rest follow by name. Default: all by name."
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 1000
                              type: array
                              x-kubernetes-list-type: set
                          required:
                          - key
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: has an unknown or empty key; the keys here are key, order
                            rule: size(dyn(self)) == (has(self.key)?1:0)+(has(self.order)?1:0)
                        topologyKey:
                          description: "A cluster label, such as a region. Clusters are taken round-robin over its values (domains), unlabelled ones last. Default: clusters are taken by name."
                          maxLength: 317
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: must be a label key, such as region or example.com/region
                            rule: self.matches(r'^([a-z\d]([-a-z\d.]*[a-z\d])?/)?[^\W_]([-\w.]{0,61}[^\W_])?$')
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: >-
                          has an unknown or empty key; the keys here are maxClustersPerDomain,
                          maxUnavailablePerDomain, selector, splitBy, topologyKey
                        rule: >-
                          size(dyn(self)) ==
                          (has(self.maxClustersPerDomain)?1:0)+(has(self.maxUnavailablePerDomain)?1:0)+(has(self.selector)?1:0)+(has(self.splitBy)?1:0)+(has(self.topologyKey)?1:0)
                      - message: a limit per domain needs a topologyKey, the label whose values are the domains
                        rule: >-
                          has(self.topologyKey) || !has(self.maxClustersPerDomain) &&
                          !has(self.maxUnavailablePerDomain)
                    maxClusters:
                      description: "The stage's quota: how many of its clusters it takes, as a count or a percentage. Clusters that already have the release count toward it, so 1, 25% and 100% on one selector make a ramp. Percentages round down, but never below 1. Default: 100%."
                      maximum: 2147483647
                      minimum: 0
                      pattern: ^(0|[1-9]\d{0,8}|[1-9]?\d%|100%)$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: a percentage must be a whole number up to 100%
                        rule: type(self) in [int] || !self.endsWith('%') || size(self) <= 3 || self == '100%'
                      - message: must be a count from 1, or a percentage from 1% to 100%
                        rule: self != 0 && self != '0' && self != '0%'
                    maxDegraded:
                      description: Replaces the rollout's `maxDegraded` in this stage.
                      maxLength: 32
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                        rule: >-
                          self.matches(r'^(0|( *\d+(\.\d+)?
                          *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                    maxFailures:
                      description: "How many clusters may fail before the run does, as a count or a percentage of the quota. Default: 0."
                      maximum: 2147483647
                      minimum: 0
                      pattern: ^(0|[1-9]\d{0,8}|[1-9]?\d%|100%)$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: a percentage must be a whole number up to 100%
                        rule: type(self) in [int] || !self.endsWith('%') || size(self) <= 3 || self == '100%'
                    maxUnavailable:
                      description: "How many clusters may be in flight at once, as a count or a percentage of the quota. Default: 1."
                      maximum: 2147483647
                      minimum: 0
                      pattern: ^(0|[1-9]\d{0,8}|[1-9]?\d%|100%)$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: a percentage must be a whole number up to 100%
                        rule: type(self) in [int] || !self.endsWith('%') || size(self) <= 3 || self == '100%'
                      - message: must be a count from 1, or a percentage from 1% to 100%
                        rule: self != 0 && self != '0' && self != '0%'
                    minHealthy:
                      description: Replaces the rollout's `minHealthy` in this stage.
                      maxLength: 32
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                        rule: >-
                          self.matches(r'^(0|( *\d+(\.\d+)?
                          *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                    name:
                      description: Free text of up to 63 characters, unique in the rollout.
                      maxLength: 63
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be one line, with no space at either end
                        rule: self.matches(r'^[^ \p{Cc}](\P{Cc}*[^ \p{Cc}])?$')
                    progressDeadline:
                      description: Replaces the rollout's `progressDeadline` in this stage.
                      maxLength: 32
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                        rule: >-
                          self.matches(r'^(0|( *\d+(\.\d+)?
                          *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                      - message: must be longer than zero, such as 30s
                        rule: self.matches('[1-9]')
                    requeue:
                      description: Replaces the rollout's `requeue` in this stage, whole.
                      properties:
                        attempts:
                          description: "How many attempts to wait for. Default: no limit."
                          format: int32
                          maximum: 1000000
                          minimum: 1
                          type: integer
                        interval:
                          description: "The length of one attempt. An undrained cluster is picked up at once. Default: 5m."
                          maxLength: 32
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                            rule: >-
                              self.matches(r'^(0|( *\d+(\.\d+)?
                              *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                          - message: must be longer than zero, such as 30s
                            rule: self.matches('[1-9]')
                        onExhausted:
                          description: "After the last attempt: `Fail` fails the run, `Skip` goes on and lets the cluster catch up when it is undrained. Default: Fail."
                          enum:
                          - Fail
                          - Skip
                          type: string
                        selector:
                          description: >-
                            The labels of a drained cluster, which gets no sync while it matches. Must not
                            be empty.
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
                          - message: must not be empty, or every cluster would count as drained
                            rule: >-
                              has(self.matchLabels) && size(self.matchLabels) > 0 ||
                              has(self.matchExpressions) && size(self.matchExpressions) > 0
                      required:
                      - selector
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: >-
                          has an unknown or empty key; the keys here are attempts, interval, onExhausted,
                          selector
                        rule: >-
                          size(dyn(self)) ==
                          (has(self.attempts)?1:0)+(has(self.interval)?1:0)+(has(self.onExhausted)?1:0)+(has(self.selector)?1:0)
                    windows:
                      description: >-
                        Replaces the rollout's `windows` in this stage, whole. A policy's Deny windows
                        still apply.
                      items:
                        description: "A time in which syncs are allowed or denied: by `schedule` and `duration`, or by dates."
                        properties:
                          duration:
                            description: How long the window lasts each time. Goes with `schedule`.
                            maxLength: 32
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                              rule: >-
                                self.matches(r'^(0|( *\d+(\.\d+)?
                                *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                            - message: must be longer than zero, such as 30s
                              rule: self.matches('[1-9]')
                          from:
                            description: "When the window begins: \"2027-11-25T00:00:00Z\", or without an offset for local time in the window's time zone. Default: it has begun."
                            maxLength: 40
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: must be a time such as 2027-11-25T00:00:00Z, or without the Z for local time
                              rule: "timestamp(size(self) == 19 ? self + 'Z' : self) > timestamp('0001-01-01T00:00:00Z')"
                          kind:
                            description: "`Allow` or `Deny`. Where they overlap, Deny wins."
                            enum:
                            - Allow
                            - Deny
                            type: string
                          reason:
                            description: Shown in status while this window holds a sync back.
                            maxLength: 200
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: must be one line, with no space at either end
                              rule: self.matches(r'^[^ \p{Cc}](\P{Cc}*[^ \p{Cc}])?$')
                          schedule:
                            description: "When the window begins, as five cron fields: minute, hour, day, month, weekday. For example \"0 9 * * MON-THU\"."
                            maxLength: 100
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: must be minute, hour, day, month and weekday (0-6), such as "0 9 * * MON-THU"
                              rule: >-
                                self.matches(r'(?i)^\s*([*?,-]|\b([0-5]?\d)\b|/\d+)+\s+([*?,-]|\b([01]?\d|2[0-3])\b|/\d+)+\s+([*?,-]|\b(0?[1-9]|[12]\d|3[01])\b|/\d+)+\s+([*?,-]|\b(0?[1-9]|1[0-2]|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\b|/\d+)+\s+([*?,-]|\b(0?[0-6]|sun|mon|tue|wed|thu|fri|sat)\b|/\d+)+\s*$')
                          timeZone:
                            description: "An IANA time zone, such as Europe/London. Default: UTC."
                            maxLength: 64
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: must be an IANA time zone, such as Europe/London or UTC
                              rule: self.matches('^[A-Z]') && self != 'Local' && timestamp(0).getHours(self) >= 0
                          timeZoneFrom:
                            description: "Instead of `timeZone`: the annotation of each cluster secret that holds the cluster's own time zone. A cluster without it gets no sync."
                            maxLength: 317
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: must be a label key, such as region or example.com/region
                              rule: self.matches(r'^([a-z\d]([-a-z\d.]*[a-z\d])?/)?[^\W_]([-\w.]{0,61}[^\W_])?$')
                          until:
                            description: "When the window ends, written like `from`. Default: never."
                            maxLength: 40
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: must be a time such as 2027-11-25T00:00:00Z, or without the Z for local time
                              rule: "timestamp(size(self) == 19 ? self + 'Z' : self) > timestamp('0001-01-01T00:00:00Z')"
                        required:
                        - kind
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: >-
                            has an unknown or empty key; the keys here are duration, from, kind, reason,
                            schedule, timeZone, timeZoneFrom, until
                          rule: >-
                            size(dyn(self)) ==
                            (has(self.duration)?1:0)+(has(self.from)?1:0)+(has(self.kind)?1:0)+(has(self.reason)?1:0)+(has(self.schedule)?1:0)+(has(self.timeZone)?1:0)+(has(self.timeZoneFrom)?1:0)+(has(self.until)?1:0)
                        - message: give either schedule and duration, or dates (from, until or both)
                          rule: >-
                            has(self.schedule) == has(self.duration) && has(self.schedule) !=
                            (has(self.from) || has(self.until))
                        - message: give timeZone or timeZoneFrom, not both
                          rule: "!has(self.timeZone) || !has(self.timeZoneFrom)"
                        - message: until must be later than from, and both or neither must have an offset
                          rule: "!has(self.from) || !has(self.until) || (size(self.from) == 19) == (size(self.until) == 19) && timestamp(size(self.from) == 19 ? self.from + 'Z' : self.from) < timestamp(size(self.until) == 19 ? self.until + 'Z' : self.until)"
                      maxItems: 32
                      type: array
                    workloads:
                      description: "Step the Kruise Rollouts, Argo Rollouts, CloneSets and StatefulSets inside each cluster. Default: echelon contacts no member cluster, except for `echelon undo`."
                      properties:
                        batches:
                          description: "How many pods of a CloneSet or a StatefulSet are updated after each batch, as counts or percentages, such as [1, 25%, 100%]. Default: neither is stepped."
                          items:
                            description: >-
                              IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                              YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                              This allows you to have, for example, a JSON field that can accept a name or number.
                            maximum: 2147483647
                            minimum: 0
                            pattern: ^(0|[1-9]\d{0,8}|[1-9]?\d%|100%)$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: a percentage must be a whole number up to 100%
                              rule: type(self) in [int] || !self.endsWith('%') || size(self) <= 3 || self == '100%'
                            - message: must be a count from 1, or a percentage from 1% to 100%
                              rule: self != 0 && self != '0' && self != '0%'
                          maxItems: 32
                          type: array
                        cloneSetBatches:
                          description: "The same for CloneSets alone. Default: `batches`."
                          items:
                            description: >-
                              IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                              YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                              This allows you to have, for example, a JSON field that can accept a name or number.
                            maximum: 2147483647
                            minimum: 0
                            pattern: ^(0|[1-9]\d{0,8}|[1-9]?\d%|100%)$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: a percentage must be a whole number up to 100%
                              rule: type(self) in [int] || !self.endsWith('%') || size(self) <= 3 || self == '100%'
                            - message: must be a count from 1, or a percentage from 1% to 100%
                              rule: self != 0 && self != '0' && self != '0%'
                          maxItems: 32
                          type: array
                        lockstep:
                          description: "Admit clusters in whole waves, and hold each step until the wave has passed the one before. Default: false."
                          type: boolean
                        resume:
                          description: "Who approves each step: echelon (`Auto`) or `echelon approve` (`Manual`). Default: Auto."
                          enum:
                          - Auto
                          - Manual
                          type: string
                        stepHold:
                          description: "How long a step must hold, with its new pods ready, before it is approved. Default: 0s."
                          maxLength: 32
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                            rule: >-
                              self.matches(r'^(0|( *\d+(\.\d+)?
                              *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: >-
                          has an unknown or empty key; the keys here are batches, cloneSetBatches,
                          lockstep, resume, stepHold
                        rule: >-
                          size(dyn(self)) ==
                          (has(self.batches)?1:0)+(has(self.cloneSetBatches)?1:0)+(has(self.lockstep)?1:0)+(has(self.resume)?1:0)+(has(self.stepHold)?1:0)
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - message: >-
                      has an unknown or empty key; the keys here are applications, approval, bake,
                      checks, clusters, maxClusters, maxDegraded, maxFailures, maxUnavailable,
                      minHealthy, name, progressDeadline, requeue, windows, workloads
                    rule: >-
                      size(dyn(self)) ==
                      (has(self.applications)?1:0)+(has(self.approval)?1:0)+(has(self.bake)?1:0)+(has(self.checks)?1:0)+(has(self.clusters)?1:0)+(has(self.maxClusters)?1:0)+(has(self.maxDegraded)?1:0)+(has(self.maxFailures)?1:0)+(has(self.maxUnavailable)?1:0)+(has(self.minHealthy)?1:0)+(has(self.name)?1:0)+(has(self.progressDeadline)?1:0)+(has(self.requeue)?1:0)+(has(self.windows)?1:0)+(has(self.workloads)?1:0)
                maxItems: 50
                type: array
                x-kubernetes-validations:
                - message: add at least one stage
                  rule: size(self) > 0
                - message: two stages have the same name; give each its own
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              sync:
                description: How each Application is synced.
                properties:
                  allowEmpty:
                    description: "Sync a release even if it leaves an Application without resources, or without pods. Default: false."
                    type: boolean
                  prune:
                    description: "Delete resources that are no longer in the source. Default: false."
                    type: boolean
                  retry:
                    description: "How Argo CD retries a sync that fails. Default: the Application's own policy, else 2 retries."
                    properties:
                      backoff:
                        description: "The wait between tries. Default: Argo CD's."
                        properties:
                          duration:
                            description: "The wait that `factor` multiplies. Default: 5s."
                            maxLength: 32
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                              rule: >-
                                self.matches(r'^(0|( *\d+(\.\d+)?
                                *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                            - message: must be longer than zero, such as 30s
                              rule: self.matches('[1-9]')
                          factor:
                            description: "Multiplies the wait after each try. Default: 2."
                            format: int64
                            maximum: 100
                            minimum: 1
                            type: integer
                          maxDuration:
                            description: "The longest wait. Default: 3m."
                            maxLength: 32
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                              rule: >-
                                self.matches(r'^(0|( *\d+(\.\d+)?
                                *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                            - message: must be longer than zero, such as 30s
                              rule: self.matches('[1-9]')
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: has an unknown or empty key; the keys here are duration, factor, maxDuration
                          rule: >-
                            size(dyn(self)) ==
                            (has(self.duration)?1:0)+(has(self.factor)?1:0)+(has(self.maxDuration)?1:0)
                      limit:
                        description: "Retries after the first try; -1 retries until `progressDeadline`. Default: 2."
                        format: int64
                        maximum: 1000
                        minimum: -1
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: has an unknown or empty key; the keys here are backoff, limit
                      rule: size(dyn(self)) == (has(self.backoff)?1:0)+(has(self.limit)?1:0)
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: has an unknown or empty key; the keys here are allowEmpty, prune, retry
                  rule: >-
                    size(dyn(self)) ==
                    (has(self.allowEmpty)?1:0)+(has(self.prune)?1:0)+(has(self.retry)?1:0)
              windows:
                description: "When syncs may start: never in a Deny window and, if there are Allow windows, only in one of them. Default: at any time."
                items:
                  description: "A time in which syncs are allowed or denied: by `schedule` and `duration`, or by dates."
                  properties:
                    duration:
                      description: How long the window lasts each time. Goes with `schedule`.
                      maxLength: 32
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration up to 366d, such as 90s, 1h30m or 2d
                        rule: >-
                          self.matches(r'^(0|( *\d+(\.\d+)?
                          *(ns|us|µs|ms|msec|millis|s|sec|secs|second|seconds|m|min|mins|minute|minutes|h|hr|hrs|hour|hours|d|day|days|w|week|weeks))+)$')
                      - message: must be longer than zero, such as 30s
                        rule: self.matches('[1-9]')
                    from:
                      description: "When the window begins: \"2027-11-25T00:00:00Z\", or without an offset for local time in the window's time zone. Default: it has begun."
                      maxLength: 40
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a time such as 2027-11-25T00:00:00Z, or without the Z for local time
                        rule: "timestamp(size(self) == 19 ? self + 'Z' : self) > timestamp('0001-01-01T00:00:00Z')"
                    kind:
                      description: "`Allow` or `Deny`. Where they overlap, Deny wins."
                      enum:
                      - Allow
                      - Deny
                      type: string
                    reason:
                      description: Shown in status while this window holds a sync back.
                      maxLength: 200
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be one line, with no space at either end
                        rule: self.matches(r'^[^ \p{Cc}](\P{Cc}*[^ \p{Cc}])?$')
                    schedule:
                      description: "When the window begins, as five cron fields: minute, hour, day, month, weekday. For example \"0 9 * * MON-THU\"."
                      maxLength: 100
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be minute, hour, day, month and weekday (0-6), such as "0 9 * * MON-THU"
                        rule: >-
                          self.matches(r'(?i)^\s*([*?,-]|\b([0-5]?\d)\b|/\d+)+\s+([*?,-]|\b([01]?\d|2[0-3])\b|/\d+)+\s+([*?,-]|\b(0?[1-9]|[12]\d|3[01])\b|/\d+)+\s+([*?,-]|\b(0?[1-9]|1[0-2]|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\b|/\d+)+\s+([*?,-]|\b(0?[0-6]|sun|mon|tue|wed|thu|fri|sat)\b|/\d+)+\s*$')
                    timeZone:
                      description: "An IANA time zone, such as Europe/London. Default: UTC."
                      maxLength: 64
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be an IANA time zone, such as Europe/London or UTC
                        rule: self.matches('^[A-Z]') && self != 'Local' && timestamp(0).getHours(self) >= 0
                    timeZoneFrom:
                      description: "Instead of `timeZone`: the annotation of each cluster secret that holds the cluster's own time zone. A cluster without it gets no sync."
                      maxLength: 317
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a label key, such as region or example.com/region
                        rule: self.matches(r'^([a-z\d]([-a-z\d.]*[a-z\d])?/)?[^\W_]([-\w.]{0,61}[^\W_])?$')
                    until:
                      description: "When the window ends, written like `from`. Default: never."
                      maxLength: 40
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a time such as 2027-11-25T00:00:00Z, or without the Z for local time
                        rule: "timestamp(size(self) == 19 ? self + 'Z' : self) > timestamp('0001-01-01T00:00:00Z')"
                  required:
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - message: >-
                      has an unknown or empty key; the keys here are duration, from, kind, reason,
                      schedule, timeZone, timeZoneFrom, until
                    rule: >-
                      size(dyn(self)) ==
                      (has(self.duration)?1:0)+(has(self.from)?1:0)+(has(self.kind)?1:0)+(has(self.reason)?1:0)+(has(self.schedule)?1:0)+(has(self.timeZone)?1:0)+(has(self.timeZoneFrom)?1:0)+(has(self.until)?1:0)
                  - message: give either schedule and duration, or dates (from, until or both)
                    rule: >-
                      has(self.schedule) == has(self.duration) && has(self.schedule) !=
                      (has(self.from) || has(self.until))
                  - message: give timeZone or timeZoneFrom, not both
                    rule: "!has(self.timeZone) || !has(self.timeZoneFrom)"
                  - message: until must be later than from, and both or neither must have an offset
                    rule: "!has(self.from) || !has(self.until) || (size(self.from) == 19) == (size(self.until) == 19) && timestamp(size(self.from) == 19 ? self.from + 'Z' : self.from) < timestamp(size(self.until) == 19 ? self.until + 'Z' : self.until)"
                maxItems: 32
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: >-
                has an unknown or empty key; the keys here are afterRollback, drift, expedite,
                historyLimit, maxDegraded, minHealthy, onFailure, onNewRelease, progressDeadline,
                reapplyEvery, requeue, rollback, stages, sync, windows
              rule: >-
                size(dyn(self)) ==
                (has(self.afterRollback)?1:0)+(has(self.drift)?1:0)+(has(self.expedite)?1:0)+(has(self.historyLimit)?1:0)+(has(self.maxDegraded)?1:0)+(has(self.minHealthy)?1:0)+(has(self.onFailure)?1:0)+(has(self.onNewRelease)?1:0)+(has(self.progressDeadline)?1:0)+(has(self.reapplyEvery)?1:0)+(has(self.requeue)?1:0)+(has(self.rollback)?1:0)+(has(self.stages)?1:0)+(has(self.sync)?1:0)+(has(self.windows)?1:0)
        required:
        - spec
        title: RolloutPolicy
        type: object
    served: true
    storage: true
