# Each cluster runs a Kruise Rollout (or an Argo Rollout) that pauses at its steps.
# With `workloads`, echelon approves those steps, so the release moves across and inside clusters.
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: web
  namespace: argocd
spec:
  sourceRef: {kind: ApplicationSet, name: web}
  onFailure: RollbackAll
  progressDeadline: 45m # for a cluster's pods to start, in all its steps together; holds and approvals do not count
  stages:
    - name: canary
      maxClusters: 1
      workloads:
        resume: Manual # `echelon approve web` for each step
    - name: the rest
      maxUnavailable: 25%
      workloads:
        stepHold: 5m
        lockstep: true # no cluster takes a step until its wave has passed the one before
