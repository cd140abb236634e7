# One canary in each region, then the rest of the fleet a quarter at a time.
# Needs a `region` label on Argo CD's cluster secrets.
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: web
  namespace: argocd
spec:
  sourceRef: {kind: ApplicationSet, name: web}
  onFailure: RollbackAll
  # A drained cluster gets no sync. After an hour the release goes on, and the cluster catches up later.
  requeue:
    selector:
      matchLabels: {drained: "true"}
    interval: 5m
    attempts: 12
    onExhausted: Skip
  stages:
    - name: canaries
      clusters:
        topologyKey: region
        maxClustersPerDomain: 1
      bake: 15m
    - name: the rest
      maxUnavailable: 25%
      clusters:
        topologyKey: region # spreads each wave over the regions
