# Three add-ons on every cluster. cert-manager goes before the ingress, and that before external-dns, on
# each cluster and on a new one. No two of them change in one production cluster at once.
apiVersion: echelon.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: addon
  namespace: argocd
spec:
  onFailure: RollbackFailed
  stages:
    - name: canary
      clusters:
        selector:
          matchLabels: {env: canary}
      bake: 15m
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
kind: ProgressiveRollout
metadata:
  name: external-dns
  namespace: argocd
  labels: {tier: addon}
spec:
  sourceRef: {name: external-dns}
  policyRef: {name: addon}
  dependsOn: [{rollout: ingress}]
---
apiVersion: echelon.dev/v1alpha1
kind: RolloutBudget
metadata:
  name: production
  namespace: argocd
spec:
  rollouts:
    selector:
      matchLabels: {tier: addon}
  clusters:
    selector:
      matchLabels: {env: prod}
    topologyKey: region
  maxRolloutsPerCluster: 1
  maxUnavailable: 25%
  maxUnavailablePerDomain: 2
