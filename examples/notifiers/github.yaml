# Keeps a status on each released commit of a repository on github.com.
# The token needs write access to commit statuses.
#
#   kubectl create secret generic github -n argocd --from-file=token
#   kubectl label secret github -n argocd echelon.dev/secret-type=notifier
#
# The chart needs allowedNotifyUrls: [https://api.github.com].
apiVersion: echelon.dev/v1alpha1
kind: RolloutNotifier
metadata:
  name: github
  namespace: argocd
spec:
  github:
    secretRef: {name: github}
