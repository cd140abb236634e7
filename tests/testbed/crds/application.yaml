# Just enough for Argo CD to run. Only `operation`, which echelon writes, has a schema:
# without one, a single ill-typed field would stop Argo CD's watch of every app.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: applications.argoproj.io
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: Application, plural: applications, shortNames: [app]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Sync, type: string, jsonPath: .status.sync.status}
        - {name: Health, type: string, jsonPath: .status.health.status}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: &anything {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: *anything
            operation:
              type: object
              properties:
                initiatedBy:
                  type: object
                  properties:
                    username: {type: string}
                    automated: {type: boolean}
                info:
                  type: array
                  items:
                    type: object
                    required: [name, value]
                    properties:
                      name: {type: string}
                      value: {type: string}
                retry:
                  type: object
                  properties:
                    limit: {type: integer}
                    refresh: {type: boolean}
                    backoff:
                      type: object
                      properties:
                        duration: {type: string}
                        factor: {type: integer}
                        maxDuration: {type: string}
                sync:
                  type: object
                  properties:
                    revision: {type: string}
                    revisions: &strings {type: array, items: {type: string}}
                    source: &source
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      required: [repoURL]
                      properties:
                        repoURL: {type: string}
                    sources: {type: array, items: *source}
                    prune: {type: boolean}
                    dryRun: {type: boolean}
                    autoHealAttemptsCount: {type: integer}
                    manifests: *strings
                    resources: {type: array, items: *anything}
                    syncOptions: *strings
                    syncStrategy: *anything
