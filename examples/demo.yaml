# The rollout that scripts/demo runs: one canary, then one cluster in each region, then the rest.
# The times are short so that the demo is; in production they would be minutes.
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: shop
  namespace: argocd
spec:
  sourceRef: {apiGroup: argoproj.io, kind: ApplicationSet, name: shop}
  minHealthy: 1s
  maxDegraded: 2s
  # A cluster that serves no traffic gets no release until it is back.
  requeue:
    selector:
      matchLabels: {drained: "true"}
  stages:
    - name: canary
      maxClusters: 1
    - name: one per region
      maxUnavailable: 100%
      clusters:
        topologyKey: region
        maxClustersPerDomain: 1
    - name: everywhere
      maxUnavailable: 25%
