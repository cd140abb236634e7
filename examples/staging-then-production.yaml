# Production takes only the revisions that staging has completed.
# Both ApplicationSets follow the same branch of the same repository.
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: web-staging
  namespace: argocd
spec:
  sourceRef: {kind: ApplicationSet, name: web-staging}
  stages:
    - name: staging
      maxUnavailable: 100%
      bake: 10m
---
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: web-production
  namespace: argocd
spec:
  sourceRef: {kind: ApplicationSet, name: web-production}
  after: {rollout: web-staging}
  onNewRelease: Finish # staging may move faster than production can follow
  stages:
    - name: canary
      approval: Manual
      maxClusters: 1
      bake: 30m
    - name: the rest
      maxUnavailable: 25%
