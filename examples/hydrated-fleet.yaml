# Argo CD's source hydrator renders `main` into a branch for each environment. echelon releases one
# commit of `main` at a time: each cluster is synced to what that commit became on its own branch.
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: web
  namespace: argocd
spec:
  goTemplate: true
  generators:
    - clusters:
        selector:
          matchExpressions:
            - {key: env, operator: In, values: [staging, prod]}
  syncPolicy:
    preserveResourcesOnDeletion: true
  template:
    metadata:
      name: "{{.name}}-web"
    spec:
      project: default
      sourceHydrator:
        drySource:
          repoURL: https://git.example.com/web.git
          targetRevision: main
          path: "envs/{{.metadata.labels.env}}"
        syncSource:
          targetBranch: "env/{{.metadata.labels.env}}"
          path: "{{.name}}" # The hydrator wants a folder for each app.
      destination:
        server: "{{.server}}"
        namespace: web
---
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: web
  namespace: argocd
spec:
  sourceRef: {kind: ApplicationSet, name: web}
  onFailure: RollbackAll
  stages:
    - name: staging
      maxUnavailable: 100%
      clusters:
        selector:
          matchLabels: {env: staging}
      bake: 10m
    # A commit that changes only envs/prod gives staging nothing to test.
    - name: production canary
      maxClusters: 1
      clusters:
        selector:
          matchLabels: {env: prod}
      bake: 30m
    - name: production
      maxUnavailable: 25%
      clusters:
        selector:
          matchLabels: {env: prod}
