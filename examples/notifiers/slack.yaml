# Keeps one Slack message up to date for each run of the shop team's rollouts.
# The bot needs the scopes chat:write and channels:history, and must be in the channel.
#
#   kubectl create secret generic slack -n argocd --from-file=token
#   kubectl label secret slack -n argocd echelon.dev/secret-type=notifier
#
# The chart needs allowedNotifyUrls: [https://slack.com/api].
apiVersion: echelon.dev/v1alpha1
kind: RolloutNotifier
metadata:
  name: slack
  namespace: argocd
spec:
  rollouts:
    selector:
      matchLabels: {team: shop}
  slack:
    channel: C0123456789
    secretRef: {name: slack}
