-- The kinds that describe no single object in AWX.
local fields = require("reconcile.tower.kinds.fields")

---@param config table
---@return string? problem
local function gather_settings(config)
  if (config.name == nil) == (config.settings == nil) or (config.name ~= nil) ~= (config.value ~= nil) then
    return "needs either name and value, or settings"
  end
  config.settings, config.value = config.settings or { [config.name] = config.value }, nil
end

---@param config table
---@return string? problem
local function check_license(config)
  local is_unclear = (config.manifest == nil) == (config.pool_id == nil) and config.state ~= "absent"
  return is_unclear and "needs one of manifest and pool_id" or nil
end

return {
  {
    kind = "Settings",
    plural = "settings",
    description = "Some of AWX's settings. Others are left alone, and deleting the resource changes none.",
    handler = "settings",
    endpoint = "settings",
    name = "name",
    states = { "present" },
    prepare = gather_settings,
    fields = {
      name = fields.text("The name of one setting."),
      value = fields.any("The value of that setting.", { secret = true }),
      settings = fields.data("Several settings, by name.", { secret = true }),
    },
  },
  {
    kind = "License",
    description = "The subscription of a Tower or an Automation Platform.",
    handler = "license",
    endpoint = "config",
    states = { "present", "absent" },
    prepare = check_license,
    fields = {
      manifest = fields.text("The subscription manifest: a zip file, in base64.", { secret = true }),
      pool_id = fields.text("The subscription to attach, in place of a manifest."),
      force = fields.flag("Whether it replaces a subscription that it did not install."),
    },
  },
  {
    kind = "Module",
    description = "Any of the other kinds, by the name of its module in the awx.awx collection.",
    modules = {},
    fields = {},
  },
}
