# The canaries bake while Prometheus and a smoke test watch them. The controller needs:
#   --allow-check-url http://prometheus.monitoring:9090 --allow-check-url https://ci.example.com/gates
apiVersion: echelon.dev/v1alpha1
kind: ProgressiveRollout
metadata:
  name: web
  namespace: argocd
spec:
  sourceRef: {kind: ApplicationSet, name: web}
  onFailure: RollbackAll
  stages:
    - name: canaries
      maxClusters: 2
      bake: 30m
      checks:
        - name: error rate # asked for each cluster, because of ${cluster}
          prometheus:
            url: http://prometheus.monitoring:9090
            # Without `or vector(0)`, a cluster with no errors would have no data, which never passes.
            query: |
              (sum(rate(http_requests_total{cluster="${cluster}", code=~"5.."}[5m])) or vector(0))
              / sum(rate(http_requests_total{cluster="${cluster}"}[5m]))
            max: 0.01
          failureLimit: 1
        - name: smoke test # asked once for the stage
          webhook:
            url: https://ci.example.com/gates/web
            secretRef: {name: ci-token} # labelled echelon.dev/secret-type: check
          interval: 5m
    - name: the rest
      maxUnavailable: 25%
