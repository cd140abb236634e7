# What `echelon ui --simulate` plays when it is given no file: a service with a busy branch, one whose pods are
# updated in steps, and two add-ons that keep an order and share a budget.
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: web
  namespace: argocd
spec:
  sourceRef: {name: web}
  onNewRelease: Pipeline
  onFailure: RollbackAll
  afterRollback: Continue
  stages:
    - name: staging
      maxUnavailable: 100%
      clusters:
        selector:
          matchLabels: {env: staging}
      bake: 2m
    - name: canary
      clusters:
        selector:
          matchLabels: {env: canary}
      bake: 5m
      checks:
        - name: error rate
          prometheus:
            url: http://prometheus.monitoring:9090
            query: sum(rate(http_errors_total[5m])) or vector(0)
            max: 0.01
    - name: production
      approval: Manual
      maxUnavailable: 30%
      clusters:
        selector:
          matchLabels: {env: prod}
        splitBy: {key: region, order: [eu-west, us-east, ap-south]}
      bake: 2m
---
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: checkout
  namespace: argocd
spec:
  sourceRef: {name: checkout}
  progressDeadline: 1h
  stages:
    - name: canary
      maxUnavailable: 100%
      clusters:
        selector:
          matchLabels: {env: canary}
      workloads:
        resume: Manual
    - name: production
      maxUnavailable: 25%
      clusters:
        selector:
          matchLabels: {env: prod}
      workloads:
        stepHold: 2m
---
apiVersion: echelon.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: addon
  namespace: argocd
spec:
  stages:
    - name: canary
      clusters:
        selector:
          matchLabels: {env: canary}
      bake: 5m
    - name: production
      maxUnavailable: 25%
      clusters:
        selector:
          matchLabels: {env: prod}
---
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: cert-manager
  namespace: argocd
  labels: {tier: addon}
spec:
  sourceRef: {name: cert-manager}
  policyRef: {name: addon}
---
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: ingress
  namespace: argocd
  labels: {tier: addon}
spec:
  sourceRef: {name: ingress}
  policyRef: {name: addon}
  dependsOn: [{rollout: cert-manager}]
---
apiVersion: echelon.dev/v1alpha1
kind: RolloutBudget
metadata:
  name: addons
  namespace: argocd
spec:
  rollouts:
    selector:
      matchLabels: {tier: addon}
  clusters:
    selector:
      matchLabels: {env: prod}
  maxRolloutsPerCluster: 1
  maxUnavailable: 25%
