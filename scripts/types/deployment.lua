---@meta

---@alias Phase "Pending"|"Running"|"Succeeded"|"Failed"

---@alias FailureCategory "CredentialError"|"CloneError"|"ConfigError"|"StepFailed"|"JobFailed"|"PolicyDenied"|"Timeout"|"Cancelled"|"RunLost"|"Unknown"

---@class Deployment: Object
---@field spec DeploymentSpec
---@field status DeploymentStatus

---The Go operator stores "" for a text that is not set.
---@class DeploymentSpec
---@field repoName? string
---@field release? string
---@field parameters? string
---@field values? table<string, any>
---@field valuesFrom? table[]
---@field engine? string
---@field serviceAccountName? string
---@field tekton? { pipeline: string?, pipelineRun: string? }
---@field ansible? { ansiblePlaybook: string?, requirements: string?, inventory: string?, directory: string?, image: string?, env: table[]?, envFrom: table[]? }
---@field podTemplate? { resources: table?, nodeSelector: table?, tolerations: table[]?, affinity: table? }
---@field postDeployment? DeploymentSpec

---@class DeploymentStatus
---@field phase? Phase
---@field message? string
---@field conditions? Condition[]
---@field failureCategory? FailureCategory
---@field diagnostics? Diagnostic[]
---@field observedGeneration? integer
---@field attempt? integer
---@field engine? string
---@field commit? string
---@field run? RunHandle
---@field pipelineRunName? string
---@field startedAt? string
---@field completedAt? string
---@field retryingSince? string
---@field chainedAttempt? integer
---@field children? string[]

---@class Diagnostic
---@field component string
---@field taskName? string
---@field stepName? string
---@field exitCode? integer
---@field reason? string
---@field message? string
---@field logTail? string
---@field remediationHint? string
