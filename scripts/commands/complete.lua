-- What may stand at the last word of a command line. It answers in Cobra's form, as kubectl expects of a plugin: a word
-- on each line, then :4 if file names make no sense there, or :0.
local KIND = require("lib.deployment_kind")
local tables = require("lib.tables")

---@param rt Runtime
---@param console Console
---@return boolean
return function(rt, console)
  local offers, wanted, typed = console.options.offers, console.options.wanted, console.argument or ""
  if wanted == "SHELL" then
    offers = { "bash", "fish", "zsh" }
  elseif wanted == "NAME" and not console.cluster_fault then
    for index, deployment in ipairs(rt.kube.list(tables.merge(KIND, { namespace = rt.namespace, keep = {} })) or {}) do
      offers[index] = deployment.metadata.name
    end
  end
  for _, offer in ipairs(offers) do
    console.print(offer:sub(1, #typed) == typed and offer .. "\n" or "")
  end
  console.print((offers[1] or wanted == "NAME") and ":4\n" or ":0\n")
  return true
end
