# Posts to a Slack incoming webhook when a run fails or needs a person.
#
#   kubectl create secret generic slack-webhook -n argocd --from-file=url
#   kubectl label secret slack-webhook -n argocd echelon.dev/secret-type=notifier
#
# The chart needs allowedNotifyUrls: [https://hooks.slack.com/services].
apiVersion: echelon.dev/v1alpha1
kind: RolloutNotifier
metadata:
  name: slack-webhook
  namespace: argocd
spec:
  events: [RunFailed, PersonNeeded]
  slack:
    secretRef: {name: slack-webhook}
