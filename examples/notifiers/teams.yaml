# Posts a card to a Microsoft Teams workflow when a run starts, ends or needs a person.
#
#   kubectl create secret generic teams -n argocd --from-file=url
#   kubectl label secret teams -n argocd echelon.dev/secret-type=notifier
#
# The chart needs the beginning of that URL, up to its path, in allowedNotifyUrls.
apiVersion: echelon.dev/v1alpha1
kind: RolloutNotifier
metadata:
  name: teams
  namespace: argocd
spec:
  teams:
    secretRef: {name: teams}
