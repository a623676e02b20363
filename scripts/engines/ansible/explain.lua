-- Why a playbook's pod failed, from the stage that its scripts left as the termination message.
local pod = require("engines.ansible.pod")
local text = require("lib.text")

---@class AnsibleStage
---@field message string with %s for the stage's subject
---@field hint? string
---@field category? FailureCategory
---@field reason? string

---@type AnsibleStage
local CHECKOUT = {
  message = "The pod could not check out the commit.",
  hint = "Check that pods can reach the Git host, and that the image has git and sh.",
  category = "CloneError",
}

---@type table<string, AnsibleStage>
local STAGES = {
  submodule = {
    message = "The pod could not check out the submodule %s.",
    hint = "Check that its commit was pushed, and that pods can reach its host.",
    category = "CloneError",
  },
  ["submodule-url"] = {
    message = "The submodule %s has no URL in .gitmodules.",
    hint = "Add it with `git submodule add`, or remove it with `git rm --cached`.",
    category = "ConfigError",
  },
  lfs = {
    message = "The pod could not fetch %s from Git LFS.",
    hint = "Check that the file was pushed, and that pods can reach the LFS server and its storage.",
    category = "CloneError",
  },
  ["lfs-url"] = {
    message = "%s is on a Git LFS server that may not be used.",
    hint = "Correct the URL in .lfsconfig, or ask the cluster's administrator to add its host to gitHosts.",
    category = "ConfigError",
  },
  ["no-git-lfs"] = {
    message = "%s is in Git LFS, and the image has no git-lfs.",
    hint = "Add git-lfs to the runner's image, or to the one in the setting gitImage.",
    category = "ConfigError",
  },
  ["ssh-key"] = {
    message = "ssh cannot read the key of spec.ansible.sshSecret.",
    hint = "Store the whole private key, with no passphrase.",
    category = "ConfigError",
  },
  requirements = {
    message = "The requirements could not be installed.",
    hint = "Check the names in the requirements file, and that pods can reach their sources.",
  },
  ["no-hosts"] = {
    message = 'No play matched a host. The first is "%s".',
    hint = "Use `hosts: localhost`, or name an inventory in spec.ansible.inventory.",
    category = "ConfigError",
    reason = "NoHostsMatched",
  },
  task = { message = 'The task "%s" failed.' },
}

---What Ansible says when it cannot load a playbook, with the place where it names one.
---@param log string
---@return string?
local function loading_error(log)
  local words = ("\n" .. log):match("\n%[?ERROR[%]!]:? ([^\n]+)")
  local file, line = log:match("appears to be in '/workspace/([^'\n]+)': line (%d+)")
  if not file then
    file, line = log:match("\nOrigin: /workspace/([^:\n]+):(%d+)")
  end
  return words and (file and ("%s: line %s: "):format(file, line) or "Ansible: ") .. text.head(words, 300)
end

---@param log string
---@return string?
local function ssh_hint(log)
  if log:find("Host key verification failed", 1, true) then
    return "Put the host's key, as ssh-keyscan prints it, into known_hosts of the Secret in spec.ansible.sshSecret."
  elseif log:find("Permission denied (publickey", 1, true) then
    return "Check ansible_user, and that the host accepts ssh-privatekey of the Secret in spec.ansible.sshSecret."
  end
end

---@param diagnosis Observation
---@param diagnostic Diagnostic
---@param report string a stage, and after a space its subject
return function(diagnosis, diagnostic, report)
  local name, subject = report:match("^(%a[%a-]*) ?(.*)$")
  local log, is_clone = diagnostic.logTail or "", diagnostic.stepName == pod.CLONER
  local stage = STAGES[name] or (is_clone and CHECKOUT)
  if not stage then
    diagnostic.message = loading_error(log) or diagnostic.message
    return
  end
  subject = text.head(text.trim(subject or ""), 200)
  diagnosis.category, diagnostic.reason = stage.category, stage.reason or diagnostic.reason
  diagnostic.message = stage.message:format(subject)
  diagnostic.remediationHint = stage.hint or ssh_hint(log) or diagnostic.remediationHint
  diagnostic.taskName = name == "task" and subject or nil
  if is_clone and (log:find("Authentication failed", 1, true) or log:find("could not read Username", 1, true)) then
    diagnosis.category = "CredentialError"
    diagnostic.remediationHint = stage == CHECKOUT
        and "Check that the token is still valid: that of spec.gitSecret, or the site's in pipelineNamespaces."
      or "Check that the token may read it. Only the server of the Deployment's repository gets the token."
  end
end
