# One region after another, without a stage for each. A new region joins by its label.
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: web
  namespace: argocd
spec:
  sourceRef: {kind: ApplicationSet, name: web}
  stages:
    - name: canary
      maxClusters: 1
      bake: 30m
    - name: regions
      approval: Manual # once, for all the regions
      clusters:
        splitBy:
          key: region
          order: [ap-south-1, eu-west-1] # the quiet ones first; the rest follow by name
      # These two apply to each region by itself.
      maxUnavailable: 50%
      bake: 20m
