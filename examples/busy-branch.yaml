# For a service that gets commits faster than a release can cross the fleet. Each stage finishes the
# release that it has begun, and then takes the newest that has passed the stage before. Compare:
#   echelon simulate -f busy-branch.yaml --commit-every 20m
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: web
  namespace: argocd
spec:
  sourceRef: {kind: ApplicationSet, name: web}
  onNewRelease: Pipeline
  onFailure: RollbackAll
  stages:
    - name: staging
      maxUnavailable: 100%
      clusters:
        selector:
          matchLabels: {env: staging}
      bake: 10m
    - name: canary
      clusters:
        selector:
          matchLabels: {env: canary}
      bake: 1h
    - name: production
      maxUnavailable: 25%
      clusters:
        selector:
          matchLabels: {env: prod}
      bake: 30m
