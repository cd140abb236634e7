# Office hours and a freeze, written once in a policy that many rollouts share.
apiVersion: echelon.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: office-hours
  namespace: argocd
spec:
  onFailure: RollbackAll
  windows:
    - kind: Allow
      schedule: "0 9 * * MON-THU"
      duration: 7h
      timeZone: Europe/London
    # A policy's Deny windows apply at once, and no rollout can replace them.
    - kind: Deny
      from: "2027-11-25T00:00:00Z"
      until: "2027-11-30T00:00:00Z"
      reason: peak trading
  stages:
    - name: canary
      maxClusters: 1
      bake: 30m
    - name: the rest
      maxUnavailable: 25%
---
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: web
  namespace: argocd
spec:
  sourceRef: {kind: ApplicationSet, name: web}
  policyRef: {name: office-hours}
