# Rings of growing size: the internal clusters, then 1, 25% and 100% of production.
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: web
  namespace: argocd
spec:
  sourceRef: {kind: ApplicationSet, name: web}
  onNewRelease: Pipeline # the bakes take hours, so each ring may have a release of its own
  onFailure: RollbackStage
  stages:
    - name: internal
      maxUnavailable: 100%
      clusters:
        selector:
          matchLabels: {env: internal}
      bake: 10m
    - name: first customer cluster
      maxClusters: 1
      clusters: &production
        selector:
          matchLabels: {env: prod}
      bake: 1h
    - name: a quarter # a quota counts the clusters that already have the release
      maxClusters: 25%
      maxUnavailable: 5
      clusters: *production
      bake: 1h
    - name: everyone # no selector, so that no cluster is left behind
      approval: Manual
      maxUnavailable: 10%
      maxFailures: 2%
