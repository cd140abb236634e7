{{- with .Values.admissionPolicy }}
{{- if .enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "echelon.globalName" $ }}
  labels: {{- include "echelon.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [echelon.dev]
        apiVersions: ["*"]
        resources: [progressiverollouts]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    # The API server's defaults, spelt out so that Argo CD sees no difference.
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
  variables:
    - name: now
      expression: dyn(object.metadata).?annotations.orValue({})
    - name: before
      expression: "oldObject == null ? {} : dyn(oldObject.metadata).?annotations.orValue({})"
    - name: changed
      expression: >-
        variables.now.filter(key, !(key in variables.before) || variables.before[key] != variables.now[key]) +
        variables.before.filter(key, !(key in variables.now))
    # The requests that this write makes or alters, by annotation. Withdrawing one needs no signature.
    - name: made
      expression: >-
        ['approve', 'pause', 'resume', 'retry', 'abort', 'rollback', 'undo', 'expedite', 'promote', 'skip', 'unskip']
        .map(verb, 'echelon.dev/' + verb)
        .filter(key, ['', '-by', '-reason', '-id'].exists(part, (key + part) in variables.changed &&
        ((key + part) in variables.now || key in variables.now)))
    - name: controller
      expression: {{ printf "system:serviceaccount:%s:%s" $.Release.Namespace (include "echelon.serviceAccount" $) | toJson | quote }}
    # The controller puts back a pause that was wiped. That is no new request, and the status still says whose it is.
    - name: restoresPause
      expression: >-
        request.userInfo.username == variables.controller &&
        variables.changed.all(key, key in ['echelon.dev/pause', 'echelon.dev/witness'])
    - name: missigned
      expression: >-
        variables.made.filter(key, (key + '-by') in variables.now
        ? variables.now[key + '-by'] != request.userInfo.username : {{ .requireSignature }})
    - name: approverRequests
      expression: {{ toJson .approverRequests | quote }}
    # The pause of one run takes the place of any other pause, and so lets the other runs go on.
    - name: narrowsPause
      expression: >-
        'echelon.dev/pause' in variables.changed && 'echelon.dev/pause' in variables.before &&
        'echelon.dev/pause' in variables.now && variables.now['echelon.dev/pause'].contains('/only')
    # A resume is the removal of the pause's annotations, so it is told apart by what is left.
    # A pause in turn removes the last resume's signature.
    - name: onlyApproverRequests
      expression: >-
        (!variables.narrowsPause || 'resume' in variables.approverRequests) &&
        variables.changed.all(key,
        (key.startsWith('echelon.dev/pause') && !('echelon.dev/pause' in variables.now))
        ? 'resume' in variables.approverRequests
        : (key.startsWith('echelon.dev/resume') && !(key in variables.now) && 'echelon.dev/pause' in variables.now)
        ? 'pause' in variables.approverRequests
        : variables.approverRequests.exists(verb, ['', '-by', '-reason', '-id'].exists(part, key == 'echelon.dev/' + verb + part)))
    - name: nothingElse
      expression: >-
        dyn(object).?spec == dyn(oldObject).?spec &&
        dyn(object.metadata).?labels == dyn(oldObject.metadata).?labels &&
        dyn(object.metadata).?finalizers == dyn(oldObject.metadata).?finalizers &&
        dyn(object.metadata).?ownerReferences == dyn(oldObject.metadata).?ownerReferences
  validations:
    - expression: size(variables.missigned) == 0 || variables.restoresPause
      reason: Forbidden
      messageExpression: >-
        'a request must be signed with your own name: set the annotation ' +
        variables.missigned[0] + '-by to ' + request.userInfo.username
    - expression: >-
        oldObject == null ||
        !authorizer.requestResource.check('approve').allowed() ||
        authorizer.requestResource.check('update').allowed() ||
        (variables.nothingElse && variables.onlyApproverRequests)
      reason: Forbidden
      message: {{ printf "an approver may only %s; any other change needs permission to update progressiverollouts" (join ", " .approverRequests) | quote }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "echelon.globalName" $ }}
  labels: {{- include "echelon.labels" $ | nindent 4 }}
spec:
  policyName: {{ include "echelon.globalName" $ }}
  validationActions: [Deny]
  matchResources:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ include "echelon.namespaces" $ }}
{{- end }}
{{- end }}
