# Posts each event of every rollout as a signed CloudEvent.
#
#   kubectl create secret generic webhook -n argocd --from-file=hmacKey
#   kubectl label secret webhook -n argocd echelon.dev/secret-type=notifier
#
# The chart needs allowedNotifyUrls: [https://ci.example.com/events].
apiVersion: echelon.dev/v1alpha1
kind: RolloutNotifier
metadata:
  name: webhook
  namespace: argocd
spec:
  webhook:
    url: https://ci.example.com/events
    secretRef: {name: webhook}
