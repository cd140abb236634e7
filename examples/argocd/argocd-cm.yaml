# Teaches Argo CD the health of a ProgressiveRollout, and gives it buttons. Merge `data` into argocd-cm:
#   kubectl patch configmap argocd-cm -n argocd --patch-file argocd-cm.yaml
#
# A button acts as Argo CD's server, and the admission policy refuses any other name. If your server
# runs as another service account, replace system:serviceaccount:argocd:argocd-server throughout.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
data:
  resource.customizations.health.echelon.dev_ProgressiveRollout: |
    local status = obj.status or {}
    if status.phase == nil or (status.observedGeneration or 0) < (obj.metadata.generation or 0) then
      return {status = "Progressing", message = "Waiting for echelon to read the spec"}
    end

    local byPhase = {
      Healthy = "Healthy", Paused = "Suspended",
      Failed = "Degraded", RollingBack = "Degraded", RolledBack = "Degraded",
    }
    -- Waits in which nothing is wrong, and nothing happens.
    local idle = {
      Approval = true, StepApproval = true, InCluster = true, PruneConfirmation = true,
      Resume = true, Window = true, Upstream = true,
    }

    local health = byPhase[status.phase] or "Progressing"
    if health == "Progressing" and idle[(status.waitingOn or {}).reason or ""] then
      health = "Suspended"
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Stalled" and condition.status == "True" and status.phase ~= "Paused" then
        health = "Degraded"
      end
    end
    return {status = health, message = status.message or ""}

  # Each action sets the annotations that the command of the same name does. The resourceVersion
  # serves as the request's id, since it is new each time.
  resource.customizations.actions.echelon.dev_ProgressiveRollout: |
    discovery.lua: |
      local status = obj.status or {}
      local run = status.run
      local reason = (status.waitingOn or {}).reason
      local notes = obj.metadata.annotations or {}
      local paused = notes["echelon.dev/pause"] ~= nil
      local rollingBack = status.phase == "RollingBack"
      local asked = reason == "Approval"
      for _, workload in ipairs(status.workloads or {}) do
        asked = asked or (reason == "StepApproval" and workload.needsApproval)
      end
      -- A click would overwrite a request of the same verb that has no answer yet.
      local function unanswered(verb)
        local value, id = notes["echelon.dev/" .. verb], notes["echelon.dev/" .. verb .. "-id"]
        for _, answer in ipairs(status.requests or {}) do
          if answer.verb == verb and (answer.id or "") == (id or "") and (answer.value or "") == value then
            return false
          end
        end
        return value ~= nil
      end
      local underWay = run ~= nil and run.outcome == nil
      local baking = underWay and reason == "Bake"
      return {
        approve = {disabled = not asked or unanswered("approve")},
        promote = {disabled = not baking or unanswered("promote")},
        pause = {disabled = paused},
        resume = {disabled = not paused},
        retry = {disabled = run == nil or rollingBack or not (run.outcome == "Failed" or run.held) or unanswered("retry")},
        abort = {disabled = not underWay or unanswered("abort")},
        rollback = {disabled = run == nil or rollingBack or status.phase == "RolledBack" or unanswered("rollback")},
      }
    definitions:
      - name: approve
        action.lua: |
          local status = obj.status
          local stage = status.waitingOn.stage
          local cleared = {Passed = true, Unchanged = true, Empty = true, Skipped = true}
          for _, candidate in ipairs(status.stages) do
            if stage == nil and not cleared[candidate.state or ""] then
              stage = candidate.name
            end
          end
          -- A cluster that catches up may wait at a step after every stage has passed.
          stage = stage or status.stages[#status.stages].name
          local request = status.run.number .. "/" .. stage
          if status.waitingOn.reason == "StepApproval" then
            -- The earliest step that waits, so that one click never approves two.
            local step
            for _, workload in ipairs(status.workloads) do
              if workload.needsApproval and (step == nil or workload.step < step) then
                step = workload.step
              end
            end
            request = request .. "/step/" .. step
          end
          local notes = obj.metadata.annotations or {}
          notes["echelon.dev/approve"] = request
          notes["echelon.dev/approve-by"] = "system:serviceaccount:argocd:argocd-server"
          notes["echelon.dev/approve-id"] = obj.metadata.resourceVersion
          notes["echelon.dev/approve-reason"] = "Argo CD action"
          obj.metadata.annotations = notes
          return obj
      - name: promote
        action.lua: |
          local stage
          for _, candidate in ipairs(obj.status.stages) do
            if stage == nil and (candidate.state == "Baking" or candidate.state == "Progressing") then
              stage = candidate.name
            end
          end
          local notes = obj.metadata.annotations or {}
          notes["echelon.dev/promote"] = obj.status.run.number .. "/" .. stage
          notes["echelon.dev/promote-by"] = "system:serviceaccount:argocd:argocd-server"
          notes["echelon.dev/promote-id"] = obj.metadata.resourceVersion
          notes["echelon.dev/promote-reason"] = "Argo CD action"
          obj.metadata.annotations = notes
          return obj
      - name: pause
        action.lua: |
          local notes = obj.metadata.annotations or {}
          notes["echelon.dev/pause"] = tostring(((obj.status or {}).run or {}).number or 0)
          notes["echelon.dev/pause-by"] = "system:serviceaccount:argocd:argocd-server"
          notes["echelon.dev/pause-id"] = obj.metadata.resourceVersion
          notes["echelon.dev/pause-reason"] = "Argo CD action"
          obj.metadata.annotations = notes
          return obj
      - name: resume
        action.lua: |
          local notes = obj.metadata.annotations or {}
          for _, part in ipairs({"", "-by", "-id", "-reason"}) do
            notes["echelon.dev/pause" .. part] = nil
          end
          notes["echelon.dev/resume-by"] = "system:serviceaccount:argocd:argocd-server"
          notes["echelon.dev/resume-id"] = obj.metadata.resourceVersion
          notes["echelon.dev/resume-reason"] = "Argo CD action"
          obj.metadata.annotations = notes
          return obj
      - name: retry
        action.lua: |
          local notes = obj.metadata.annotations or {}
          notes["echelon.dev/retry"] = tostring(obj.status.run.number)
          notes["echelon.dev/retry-by"] = "system:serviceaccount:argocd:argocd-server"
          notes["echelon.dev/retry-id"] = obj.metadata.resourceVersion
          notes["echelon.dev/retry-reason"] = "Argo CD action"
          obj.metadata.annotations = notes
          return obj
      - name: abort
        action.lua: |
          local notes = obj.metadata.annotations or {}
          notes["echelon.dev/abort"] = tostring(obj.status.run.number)
          notes["echelon.dev/abort-by"] = "system:serviceaccount:argocd:argocd-server"
          notes["echelon.dev/abort-id"] = obj.metadata.resourceVersion
          notes["echelon.dev/abort-reason"] = "Argo CD action"
          obj.metadata.annotations = notes
          return obj
      - name: rollback
        action.lua: |
          local notes = obj.metadata.annotations or {}
          notes["echelon.dev/rollback"] = tostring(obj.status.run.number)
          notes["echelon.dev/rollback-by"] = "system:serviceaccount:argocd:argocd-server"
          notes["echelon.dev/rollback-id"] = obj.metadata.resourceVersion
          notes["echelon.dev/rollback-reason"] = "Argo CD action"
          obj.metadata.annotations = notes
          return obj
