-- Why the Ansible runner failed, from the stage that its scripts left in the termination message.
local text = require("lib.text")

---@class AnsibleStage
---@field message string with %s for the stage's subject
---@field hint? string
---@field category? FailureCategory
---@field reason? string

---@type table<string, AnsibleStage>
local STAGES = {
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

---What Ansible says when it cannot load a playbook, with the file and line if it names them.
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
  local stage, log = STAGES[name], diagnostic.logTail or ""
  if not stage then
    diagnostic.message = loading_error(log) or diagnostic.message
    return
  end
  subject = text.head(text.trim(subject or ""), 200)
  diagnosis.category, diagnostic.reason = stage.category, stage.reason or diagnostic.reason
  diagnostic.message = stage.message:format(subject)
  diagnostic.remediationHint = stage.hint or ssh_hint(log) or diagnostic.remediationHint
  diagnostic.taskName = name == "task" and subject or nil
end
