image:
  # A placeholder: no image is published yet. Build the Dockerfile, push it, and name it here.
  repository: registry.example.com/echelon
  # Empty means the chart's appVersion. A digest, if given, wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Where Argo CD keeps its cluster secrets and projects. echelon keeps its Leases there too.
argocdNamespace: argocd
# Further namespaces that hold Applications and rollouts.
applicationNamespaces: []

# For each shard. One replica leads, and the others stand by.
replicas: 2
# Further shards. Each gets a Deployment, for the rollouts and notifiers labelled echelon.dev/shard: NAME.
shards: []

# What the URL of a check must start with, such as http://prometheus.monitoring:9090. No other is called.
allowedCheckUrls: []
# The same for notifiers, such as https://slack.com/api and https://api.github.com.
allowedNotifyUrls: []
# Where people reach the page (see `ui`). Notifications link to uiUrl/rollouts/NAMESPACE/NAME.
# Empty means no link.
uiUrl: ""
# The programs that a cluster secret's execProviderConfig may run. Bring them with extraVolumes.
allowedExecCommands: []

# Serve probes and metrics on IPv6 too.
ipv6: false

logging:
  format: json  # or text
  level: info

crds:
  # They are upgraded with the chart, and stay when it is removed.
  install: true

serviceAccount:
  create: true
  # Empty means the release's full name.
  name: ""
  annotations: {}

rbac:
  create: true
  # Subjects, as in a RoleBinding: {kind: Group, name: oncall}
  viewers: []
  approvers: []
  # Approvers of some rollouts only. `namespace` is optional, and argocdNamespace by default.
  # - {name: shop, rollouts: [web, checkout], approvers: [{kind: Group, name: shop}]}
  teams: []
  # Namespaces of this very cluster in which a stage's `workloads`, or `undo`, may act.
  # Other clusters are reached with the credentials in their Argo CD secrets.
  workloadNamespaces: []
  # If Argo CD impersonates: the service accounts of this very cluster that your AppProjects name, by namespace.
  # shop: [deployer]
  impersonate: {}

# Needs Kubernetes 1.30. Without it there is no approver role, and anyone may sign with any name.
admissionPolicy:
  enabled: true
  # Also refuse a request that has no VERB-by.
  requireSignature: false
  # What an approver may ask for. The others are retry, abort, rollback, undo, expedite, promote, skip and unskip.
  approverRequests: [approve, pause, resume]

metrics:
  # Adds series for the clusters that a rollout lists under status.attention.
  perCluster: false
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # Added to each alert, for routing.
    alertLabels: {}
    # Where your copy of docs/runbook.md is. Each alert links to its paragraph.
    runbookUrl: ""
    # Keep this above the longest progressDeadline.
    stuckAfter: 1h
    waitingForPersonAfter: 4h

# A read-only copy of `echelon ui`, as the Service NAME-ui. It has no sign-in: put your own in front, at uiUrl.
ui:
  enabled: false
  replicas: 1
  # The peers that may reach it, as in a NetworkPolicy: your sign-in proxy. Empty means any pod.
  from: []
  resources:
    requests:
      cpu: 20m
      memory: 64Mi

# A ConfigMap for each dashboard, for Grafana's sidecar.
dashboards:
  enabled: false
  # Empty means the release's namespace.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  # Peers that may scrape the metrics. Empty means any.
  metricsFrom: []
  # Egress rules. Empty leaves egress open: echelon calls DNS, the API server, checks, notifiers' sinks and member clusters.
  egress: []
  # Where notifiers may connect, beside `egress` if that is not empty. The default is HTTPS to any address,
  # since Slack and its like have no fixed ones. It applies only with allowedNotifyUrls.
  notifyEgress:
    - ports: [{port: 443, protocol: TCP}]

podDisruptionBudget:
  enabled: true

# About the CPU of a release to 1,000 clusters, and room for several times its memory: see docs/performance.md.
resources:
  requests:
    cpu: 50m
    memory: 128Mi

nodeSelector: {}
tolerations: []
affinity: {}
# Empty spreads each shard's replicas over nodes and zones where it can.
topologySpreadConstraints: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}

# These two meet the restricted Pod Security profile. The user is the image's, 65532.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
initContainers: []
