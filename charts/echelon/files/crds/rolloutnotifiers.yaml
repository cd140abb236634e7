---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutnotifiers.echelon.dev
spec:
  group: echelon.dev
  names:
    categories:
    - echelon
    kind: RolloutNotifier
    plural: rolloutnotifiers
    singular: rolloutnotifier
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[0].status
      name: Ready
      type: string
    - jsonPath: .status.lastDelivery.at
      name: Delivered
      type: date
    - jsonPath: .status.dropped
      name: Dropped
      type: integer
    - jsonPath: .status.conditions[0].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Tells a chat, a pager, a Git host or a service of your own about the releases
          of some rollouts.
        properties:
          spec:
            description: >-
              Tells a chat, a pager, a Git host or a service of your own about the releases
              of some rollouts.
            properties:
              events:
                description: "The events to tell of. `github` and `gitlab` take none. Default: those that suit the sink."
                items:
                  enum:
                  - RunStarted
                  - StagePassed
                  - PersonNeeded
                  - ClusterFailed
                  - RunFailed
                  - RunSucceeded
                  - RunSuperseded
                  - RollbackStarted
                  - RolledBack
                  - RollbackFailed
                  - RequestAccepted
                  type: string
                maxItems: 16
                minItems: 1
                type: array
              github:
                description: Keep a status on the released commit, on GitHub.
                properties:
                  context:
                    description: "What the status's name begins with. The rollout's namespace and name follow. Default: echelon."
                    maxLength: 63
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be one line, with no space at either end
                      rule: self.matches(r'^[^ \p{Cc}](\P{Cc}*[^ \p{Cc}])?$')
                  repository:
                    description: "Only this repository, such as acme/shop. The apps may read it from any URL that ends so, as from a mirror. Default: every repository that they read from the host of `url`."
                    maxLength: 255
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be the repository's path, such as acme/shop
                      rule: self.matches(r'^\.*[-\w][-\w.]*(/\.*[-\w][-\w.]*)+$') && !self.endsWith('.git')
                  secretRef:
                    description: A Secret with a `token` that may write commit statuses.
                    properties:
                      name:
                        description: "A Secret of the notifier's namespace, labelled `echelon.dev/secret-type: notifier`. For a server with a private CA, it may also hold `ca.crt`."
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
                    description: "The base URL of the API. Default: `https://api.github.com`, or `https://gitlab.com/api/v4`."
                    maxLength: 1024
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: the placeholders are ${cluster}, ${app} and ${labels.KEY}
                      rule: self.matches(r'^([^$]|\$[^{]|\$\{(cluster|app|labels\.[^}]+|\d+)\})*$')
                    - message: "must be a URL that starts with http:// or https://, with no credentials, space or #"
                      rule: self.matches(r'^https?://[^/@?#\s\\]+([/?][^#\s\\]*)?$')
                required:
                - secretRef
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: >-
                    has an unknown or empty key; the keys here are context, repository, secretRef,
                    url
                  rule: >-
                    size(dyn(self)) ==
                    (has(self.context)?1:0)+(has(self.repository)?1:0)+(has(self.secretRef)?1:0)+(has(self.url)?1:0)
              gitlab:
                description: Keep a status on the released commit, on GitLab.
                properties:
                  context:
                    description: "What the status's name begins with. The rollout's namespace and name follow. Default: echelon."
                    maxLength: 63
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be one line, with no space at either end
                      rule: self.matches(r'^[^ \p{Cc}](\P{Cc}*[^ \p{Cc}])?$')
                  repository:
                    description: "Only this repository, such as acme/shop. The apps may read it from any URL that ends so, as from a mirror. Default: every repository that they read from the host of `url`."
                    maxLength: 255
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be the repository's path, such as acme/shop
                      rule: self.matches(r'^\.*[-\w][-\w.]*(/\.*[-\w][-\w.]*)+$') && !self.endsWith('.git')
                  secretRef:
                    description: A Secret with a `token` that may write commit statuses.
                    properties:
                      name:
                        description: "A Secret of the notifier's namespace, labelled `echelon.dev/secret-type: notifier`. For a server with a private CA, it may also hold `ca.crt`."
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
                    description: "The base URL of the API. Default: `https://api.github.com`, or `https://gitlab.com/api/v4`."
                    maxLength: 1024
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: the placeholders are ${cluster}, ${app} and ${labels.KEY}
                      rule: self.matches(r'^([^$]|\$[^{]|\$\{(cluster|app|labels\.[^}]+|\d+)\})*$')
                    - message: "must be a URL that starts with http:// or https://, with no credentials, space or #"
                      rule: self.matches(r'^https?://[^/@?#\s\\]+([/?][^#\s\\]*)?$')
                required:
                - secretRef
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: >-
                    has an unknown or empty key; the keys here are context, repository, secretRef,
                    url
                  rule: >-
                    size(dyn(self)) ==
                    (has(self.context)?1:0)+(has(self.repository)?1:0)+(has(self.secretRef)?1:0)+(has(self.url)?1:0)
              pagerDuty:
                description: >-
                  Trigger a PagerDuty alert on a failure, and resolve it when the rollout is
                  Healthy again.
                properties:
                  secretRef:
                    description: A Secret with the integration's `routingKey`.
                    properties:
                      name:
                        description: "A Secret of the notifier's namespace, labelled `echelon.dev/secret-type: notifier`. For a server with a private CA, it may also hold `ca.crt`."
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
                    description: "The base URL of the Events API. Default: `https://events.pagerduty.com`."
                    maxLength: 1024
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: the placeholders are ${cluster}, ${app} and ${labels.KEY}
                      rule: self.matches(r'^([^$]|\$[^{]|\$\{(cluster|app|labels\.[^}]+|\d+)\})*$')
                    - message: "must be a URL that starts with http:// or https://, with no credentials, space or #"
                      rule: self.matches(r'^https?://[^/@?#\s\\]+([/?][^#\s\\]*)?$')
                required:
                - secretRef
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: has an unknown or empty key; the keys here are secretRef, url
                  rule: size(dyn(self)) == (has(self.secretRef)?1:0)+(has(self.url)?1:0)
              rollouts:
                description: "The rollouts to tell of. Default: every rollout of the namespace."
                properties:
                  selector:
                    description: "Selects rollouts by their labels. Default: all."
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
              slack:
                description: >-
                  Keep one Slack message for each run up to date, or post each event to an
                  incoming webhook.
                properties:
                  channel:
                    description: >-
                      The ID of the channel that a bot posts to, such as C0123456789. Leave it out
                      for an incoming webhook.
                    maxLength: 32
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: "must be the channel's ID, such as C0123456789: Slack shows it in the channel's details"
                      rule: self.matches(r'^[CGD][A-Z\d]{8,}$')
                  secretRef:
                    description: >-
                      A Secret with the bot's `token`, or without `channel` the incoming webhook's
                      `url`.
                    properties:
                      name:
                        description: "A Secret of the notifier's namespace, labelled `echelon.dev/secret-type: notifier`. For a server with a private CA, it may also hold `ca.crt`."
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
                    description: "The base URL of the API that the bot calls. Default: `https://slack.com/api`."
                    maxLength: 1024
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: the placeholders are ${cluster}, ${app} and ${labels.KEY}
                      rule: self.matches(r'^([^$]|\$[^{]|\$\{(cluster|app|labels\.[^}]+|\d+)\})*$')
                    - message: "must be a URL that starts with http:// or https://, with no credentials, space or #"
                      rule: self.matches(r'^https?://[^/@?#\s\\]+([/?][^#\s\\]*)?$')
                required:
                - secretRef
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: has an unknown or empty key; the keys here are channel, secretRef, url
                  rule: >-
                    size(dyn(self)) ==
                    (has(self.channel)?1:0)+(has(self.secretRef)?1:0)+(has(self.url)?1:0)
                - message: >-
                    url is the API that a bot calls, and needs channel; an incoming webhook's URL
                    goes into the Secret's key url
                  rule: "!has(self.url) || has(self.channel)"
              teams:
                description: Post each event as a card to a Microsoft Teams workflow.
                properties:
                  secretRef:
                    description: A Secret with the workflow's `url`.
                    properties:
                      name:
                        description: "A Secret of the notifier's namespace, labelled `echelon.dev/secret-type: notifier`. For a server with a private CA, it may also hold `ca.crt`."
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
                required:
                - secretRef
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: has an unknown or empty key; the keys here are secretRef
                  rule: size(dyn(self)) == (has(self.secretRef)?1:0)
              webhook:
                description: Post each event as a CloudEvent. Give exactly one of the six sinks.
                properties:
                  secretRef:
                    description: "A Secret with any of `url`, `hmacKey`, `token`, `username` and `password`, and `header.NAME`. Default: none."
                    properties:
                      name:
                        description: "A Secret of the notifier's namespace, labelled `echelon.dev/secret-type: notifier`. For a server with a private CA, it may also hold `ca.crt`."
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
                    description: "Where to post. The controller must allow it with `--allow-notify-url`. Default: the Secret's key `url`, which is the place for a URL that holds a token."
                    maxLength: 1024
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: the placeholders are ${cluster}, ${app} and ${labels.KEY}
                      rule: self.matches(r'^([^$]|\$[^{]|\$\{(cluster|app|labels\.[^}]+|\d+)\})*$')
                    - message: "must be a URL that starts with http:// or https://, with no credentials, space or #"
                      rule: self.matches(r'^https?://[^/@?#\s\\]+([/?][^#\s\\]*)?$')
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: has an unknown or empty key; the keys here are secretRef, url
                  rule: size(dyn(self)) == (has(self.secretRef)?1:0)+(has(self.url)?1:0)
                - message: give url, or a secretRef whose Secret has the key url
                  rule: has(self.url) || has(self.secretRef)
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: >-
                has an unknown or empty key; the keys here are events, github, gitlab,
                pagerDuty, rollouts, slack, teams, webhook
              rule: >-
                size(dyn(self)) ==
                (has(self.events)?1:0)+(has(self.github)?1:0)+(has(self.gitlab)?1:0)+(has(self.pagerDuty)?1:0)+(has(self.rollouts)?1:0)+(has(self.slack)?1:0)+(has(self.teams)?1:0)+(has(self.webhook)?1:0)
            - message: give exactly one of webhook, slack, teams, pagerDuty, github and gitlab
              rule: >-
                (has(self.webhook)?1:0)+(has(self.slack)?1:0)+(has(self.teams)?1:0)+(has(self.pagerDuty)?1:0)+(has(self.github)?1:0)+(has(self.gitlab)?1:0) == 1
            - message: a commit status follows the whole run; remove events
              rule: "!has(self.events) || !has(self.github) && !has(self.gitlab)"
            - message: >-
                pagerDuty takes only PersonNeeded, ClusterFailed, RunFailed, RollbackStarted
                and RollbackFailed
              rule: "!has(self.events) || !has(self.pagerDuty) || self.events.all(it, it in [\"PersonNeeded\",\"ClusterFailed\",\"RunFailed\",\"RollbackStarted\",\"RollbackFailed\"])"
          status:
            description: How delivery goes. Written by the controller.
            properties:
              conditions:
                description: Ready. While it is False, its message has the cause and the cure.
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
              destination:
                description: >-
                  Hash of where the messages go, which shows when those already sent are out of
                  reach.
                type: string
              dropped:
                description: How many messages were given up, over the notifier's life.
                format: uint64
                minimum: 0.0
                type: integer
              lastDelivery:
                description: The latest thing that the sink has taken.
                properties:
                  at:
                    description: When it happened.
                    format: date-time
                    type: string
                  message:
                    description: What happened.
                    type: string
                required:
                - at
                - message
                type: object
              lastDrop:
                description: The latest message that was given up, and why.
                properties:
                  at:
                    description: When it happened.
                    format: date-time
                    type: string
                  message:
                    description: What happened.
                    type: string
                required:
                - at
                - message
                type: object
              lastError:
                description: The latest error, and when it began. It stays after delivery has resumed.
                properties:
                  at:
                    description: When it happened.
                    format: date-time
                    type: string
                  message:
                    description: What happened.
                    type: string
                required:
                - at
                - message
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              queue:
                description: The events that the sink has yet to take, oldest first.
                items:
                  description: An entry of a rollout's log, kept until the sink has taken it.
                  properties:
                    at:
                      description: When it happened.
                      format: date-time
                      type: string
                    cluster:
                      description: The cluster that it is about, if it is about one.
                      type: string
                    commands:
                      description: The commands that answer it.
                      items:
                        type: string
                      type: array
                    event:
                      description: What happened.
                      enum:
                      - RunStarted
                      - StagePassed
                      - PersonNeeded
                      - ClusterFailed
                      - RunFailed
                      - RunSucceeded
                      - RunSuperseded
                      - RollbackStarted
                      - RolledBack
                      - RollbackFailed
                      - RequestAccepted
                      type: string
                    message:
                      description: The same in a sentence.
                      type: string
                    number:
                      description: Its number in the rollout's log.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    run:
                      description: The run that it is about. 0 before the first.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    stage:
                      description: The stage that it is about, if it is about one.
                      type: string
                    uid:
                      description: The rollout's UID.
                      type: string
                  required:
                  - at
                  - event
                  - message
                  - number
                  - run
                  - uid
                  type: object
                type: array
              rollouts:
                description: The rollouts that it follows.
                items:
                  description: How far one rollout has been followed.
                  properties:
                    alerted:
                      description: The latest run that has triggered an alert, until that is resolved.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    at:
                      description: The time of that entry, since a restored rollout uses numbers again.
                      format: date-time
                      type: string
                    name:
                      description: Its name.
                      type: string
                    number:
                      description: The number of the last entry of its log that was read.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    runs:
                      description: Its runs of which there may be more to tell, oldest first.
                      items:
                        description: >-
                          What has been told of one run, and enough to tell the rest after the rollout
                          has forgotten it.
                        properties:
                          failures:
                            description: How many of its failed clusters have been told of.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          number:
                            description: The run's number.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          open:
                            description: True while its Slack message or its commit status is kept up to date.
                            type: boolean
                          pins:
                            description: Its pins.
                            items:
                              description: >-
                                The revision that a run fixes for one repository, chart, targetRevision and
                                tagPrefix.
                              properties:
                                chart:
                                  description: The Helm chart, if the source is one.
                                  type: string
                                dry:
                                  description: >-
                                    True for the dry commit from which Argo CD's source hydrator made the pins of
                                    the hydrated branches.
                                  type: boolean
                                from:
                                  description: The revision of the last good release before the run, if that is another.
                                  type: string
                                repository:
                                  description: The repository's URL, without credentials.
                                  type: string
                                revision:
                                  description: The commit, version or digest.
                                  type: string
                                tagPrefix:
                                  description: The source's `tagPrefix`, if it has one.
                                  type: string
                                targetRevision:
                                  description: The branch, tag or version range that the apps follow.
                                  type: string
                              required:
                              - repository
                              - revision
                              type: object
                            type: array
                          posting:
                            description: When its Slack message may have been posted, while the answer is not known.
                            format: date-time
                            type: string
                          shown:
                            additionalProperties:
                              type: string
                            description: Hash of what its message, or the status on each of its commits, now says.
                            type: object
                          state:
                            description: How it stood when it was last seen.
                            enum:
                            - UnderWay
                            - Succeeded
                            - Failed
                            - Superseded
                            - RollingBack
                            - RolledBack
                            - RollbackFailed
                            - Abandoned
                            type: string
                          thread:
                            description: The `ts` of its Slack message.
                            type: string
                          writes:
                            description: How often those have been written.
                            format: uint32
                            minimum: 0.0
                            type: integer
                        required:
                        - number
                        type: object
                      type: array
                    uid:
                      description: Its UID.
                      type: string
                  required:
                  - name
                  - uid
                  type: object
                type: array
              test:
                description: The answer to the latest `echelon notify test`.
                properties:
                  delivered:
                    description: True if the sink has taken it.
                    type: boolean
                  id:
                    description: The value of the annotation `echelon.dev/test` that asked for it.
                    type: string
                  message:
                    description: What was sent, or why nothing was.
                    type: string
                required:
                - delivered
                - id
                - message
                type: object
            type: object
        required:
        - spec
        title: RolloutNotifier
        type: object
    served: true
    storage: true
    subresources:
      status: {}
