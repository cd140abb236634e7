# Triggers an alert when a critical rollout fails, and resolves it when the rollout is Healthy again.
#
#   kubectl create secret generic pagerduty -n argocd --from-file=routingKey
#   kubectl label secret pagerduty -n argocd echelon.dev/secret-type=notifier
#
# The chart needs allowedNotifyUrls: [https://events.pagerduty.com].
apiVersion: echelon.dev/v1alpha1
kind: RolloutNotifier
metadata:
  name: pagerduty
  namespace: argocd
spec:
  rollouts:
    selector:
      matchLabels: {tier: critical}
  pagerDuty:
    secretRef: {name: pagerduty}
