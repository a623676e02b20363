-- Says what is in a policy. `check` loads this module into that policy's sandbox.
local engines = require("engines")
local health_scripts = require("engines.manifests.health.scripts")
local replacements = require("bundled.services.site_files")
local shipped = require("reconcile.bootstrap.shipped")
local tables = require("lib.tables")

---@param print fun(text: string)
return function(print)
  local hooks, controllers = tables.sorted_keys(require("site")), {}
  for index, controller in ipairs(require("main")) do
    controllers[index] = controller.name
  end
  print(
    ("The policy loads.\n  site.lua:     %s\n  engines:      %s\n  credentials:  %s\n  controllers:  %s\n"):format(
      #hooks > 0 and table.concat(hooks, ", ") or "no hooks",
      table.concat(engines.names, ", "),
      table.concat(modules("credentials"), ", "),
      table.concat(controllers, ", ")
    )
  )
  if health_scripts.names[1] then
    print(("  health:       %s\n"):format(table.concat(health_scripts.names, ", ")))
  end
  for _, object in ipairs(shipped.site) do
    local namespace = object.metadata.namespace
    print(("  applies:      %s %s%s\n"):format(object.kind, namespace and namespace .. "/" or "", object.metadata.name))
  end
  for _, replacement in ipairs(replacements) do
    local kind = replacement.internal and "internal: any release may change what it replaces" or "public"
    print(("  replaces:     %s (%s)\n"):format(replacement.file, kind))
  end
end
