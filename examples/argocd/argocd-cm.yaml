# Teaches Argo CD the health of a ProgressiveRollout, and gives it buttons and a link. Merge `data` into argocd-cm:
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
  # Links each rollout to its page: put your uiUrl in place of https://echelon.example.com. Applying this
  # replaces any resource.links that you have, so copy those here, or take this key out.
  resource.links: |
    - title: Open in echelon
      url: https://echelon.example.com/rollouts/{{.resource.metadata.namespace}}/{{.resource.metadata.name}}
      if: resource.kind == "ProgressiveRollout" && resource.apiVersion startsWith "echelon.dev/"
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
      Resume = true, Window = true, Upstream = true, Dependency = true, Budget = true,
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
    -- Once the latest run has failed, the message no longer speaks for the runs before it.
    local message = status.message or ""
    for _, earlier in ipairs(status.earlierRuns or {}) do
      if health == "Degraded" and idle[(earlier.waitingOn or {}).reason or ""] then
        message = message .. ". Meanwhile " .. (earlier.message or "")
      end
    end
    return {status = health, message = message}

  # Each action sets the annotations that the command of the same name does. The resourceVersion
  # serves as the request's id, since it is new each time. Of several runs under way, approve and
  # promote act on the one that the message speaks of; pause, abort and rollback act on them all.
  resource.customizations.actions.echelon.dev_ProgressiveRollout: |
    discovery.lua: |
      local status = obj.status or {}
      local run = status.run
      local reason = (status.waitingOn or {}).reason
      local notes = obj.metadata.annotations or {}
      local paused = notes["echelon.dev/pause"] ~= nil
      local rollingBack = status.phase == "RollingBack"
      local earlierRuns = status.earlierRuns or {}
      -- A workload names its run only if that is not the latest.
      local function asks(wait, earlierRun)
        local found = wait.reason == "Approval"
        for _, workload in ipairs(status.workloads or {}) do
          found = found or (wait.reason == "StepApproval" and workload.needsApproval and workload.run == earlierRun)
        end
        return found
      end
      local asked = asks(status.waitingOn or {}, (status.waitingOn or {}).run)
      for _, earlier in ipairs(earlierRuns) do
        asked = asked or asks(earlier.waitingOn or {}, earlier.run.number)
      end
      -- The pause of one run, RUN/only, leaves the others to be paused.
      local function pausesOnly(candidate)
        return candidate ~= nil and notes["echelon.dev/pause"] == candidate.number .. "/only"
      end
      local partly = pausesOnly(run)
      for _, earlier in ipairs(earlierRuns) do
        partly = partly or pausesOnly(earlier.run)
      end
      for _, ended in ipairs(status.history or {}) do
        partly = partly or pausesOnly(ended)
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
      local underWay = (run ~= nil and run.outcome == nil) or #earlierRuns > 0
      local baking = underWay and reason == "Bake"
      local allBack = status.phase == "RolledBack" and #earlierRuns == 0
      return {
        approve = {disabled = not asked or unanswered("approve")},
        promote = {disabled = not baking or unanswered("promote")},
        pause = {disabled = paused and not partly},
        resume = {disabled = not paused},
        retry = {disabled = run == nil or rollingBack or not (run.outcome == "Failed" or run.held) or unanswered("retry")},
        abort = {disabled = not underWay or unanswered("abort")},
        rollback = {disabled = run == nil or rollingBack or allBack or unanswered("rollback")},
      }
    definitions:
      - name: approve
        action.lua: |
          local status = obj.status
          local wait, stages = status.waitingOn or {}, status.stages
          local earlierRun = wait.run
          local function asks(candidate)
            return candidate.reason == "Approval" or candidate.reason == "StepApproval"
          end
          -- If the message is about something else, the oldest run that waits is meant. They are listed newest first.
          local named = asks(wait)
          for _, earlier in ipairs(status.earlierRuns or {}) do
            if (named and earlier.run.number == earlierRun) or (not named and asks(earlier.waitingOn or {})) then
              wait, stages, earlierRun = earlier.waitingOn, earlier.stages, earlier.run.number
            end
          end
          local stage = wait.stage
          local cleared = {Passed = true, Unchanged = true, Empty = true, Skipped = true}
          for _, candidate in ipairs(stages) do
            if stage == nil and not cleared[candidate.state or ""] then
              stage = candidate.name
            end
          end
          -- A cluster that catches up may wait at a step after every stage has passed.
          stage = stage or stages[#stages].name
          local request = (earlierRun or status.run.number) .. "/" .. stage
          if wait.reason == "StepApproval" then
            -- The earliest step that waits, so that one click never approves two.
            local step
            for _, workload in ipairs(status.workloads) do
              if workload.needsApproval and workload.run == earlierRun and (step == nil or workload.step < step) then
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
          local number, stages = obj.status.run.number, obj.status.stages
          for _, earlier in ipairs(obj.status.earlierRuns or {}) do
            if earlier.run.number == obj.status.waitingOn.run then
              number, stages = earlier.run.number, earlier.stages
            end
          end
          local stage
          for _, candidate in ipairs(stages) do
            if stage == nil and (candidate.state == "Baking" or candidate.state == "Progressing") then
              stage = candidate.name
            end
          end
          local notes = obj.metadata.annotations or {}
          notes["echelon.dev/promote"] = number .. "/" .. stage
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
