# Keeps a status on each released commit of one project on your own GitLab.
# The token needs the scope api, and the right to run pipelines on the branch.
#
#   kubectl create secret generic gitlab -n argocd --from-file=token
#   kubectl label secret gitlab -n argocd echelon.dev/secret-type=notifier
#
# The chart needs allowedNotifyUrls: [https://gitlab.example.com/api/v4].
apiVersion: echelon.dev/v1alpha1
kind: RolloutNotifier
metadata:
  name: gitlab
  namespace: argocd
spec:
  gitlab:
    url: https://gitlab.example.com/api/v4
    repository: platform/shop
    secretRef: {name: gitlab}
