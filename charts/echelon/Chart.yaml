apiVersion: v2
name: echelon
description: Carries a release across a fleet of Kubernetes clusters in stages, through Argo CD
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [argocd, gitops, rollout, progressive-delivery]
