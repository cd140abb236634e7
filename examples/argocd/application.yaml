# Has Argo CD install echelon, and keep it installed.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: echelon
  namespace: argocd
spec:
  project: default
  source:
    # Placeholders: put in your copy of this repository, and the image that you built from it.
    repoURL: https://git.example.com/echelon.git
    targetRevision: main
    path: charts/echelon
    helm:
      valuesObject:
        image:
          repository: registry.example.com/echelon
        rbac:
          viewers: [{kind: Group, name: developers}]
          approvers: [{kind: Group, name: oncall}]
  destination:
    server: https://kubernetes.default.svc
    namespace: echelon
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions: [CreateNamespace=true]
    managedNamespaceMetadata:
      labels:
        pod-security.kubernetes.io/enforce: restricted
