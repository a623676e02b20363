-- The types and shared fields that the table of kinds is built from.
local tables = require("lib.tables")

---@alias TowerFieldType
---| "any"
---| "text"
---| "flag" # a boolean, perhaps written as Ansible allows
---| "count" # an integer, perhaps in a string
---| "vars" # a map, which AWX stores as JSON or YAML in a string
---| "data" # a map, sent as it is
---| "list"
---| "reference" # a name, sent as an id
---| "links" # names, which a sub-endpoint of the field's name lists

---@class TowerField
---@field type TowerFieldType
---@field description string
---@field endpoint? string where its names are looked up
---@field within? string the reference that narrows that lookup
---@field steers? boolean it directs the operator, and is not sent as a field
---@field once? boolean it is sent only to create the object
---@field fixed? boolean AWX cannot change it, so a change replaces the object
---@field secret? boolean it, or what is inside it, may come from a Secret and may be read back as $encrypted$
---@field only_in? string the key under which those secret values lie, at any depth
---@field keeps? boolean sending $encrypted$ keeps the stored value
---@field merges? string keys of this map that are not given stay, unless the field of this name changes
---@field values? table<string, string> other spellings of values
---@field synced? boolean it names a project that must have synced before the object is written
---@field ordered? boolean
---@field unless? string the flag that keeps the links that are not listed; an empty list changes nothing

---@class TowerKind
---@field kind string
---@field plural string
---@field description string
---@field modules string[] the collection's names for it, without `tower_`
---@field handler string the module in handlers/ that applies and removes it
---@field endpoint string nil for Module, which takes on the kind that it names
---@field key string[] the natural key; the first is the name, unless `name` says otherwise
---@field name string nil for a kind that names no object
---@field required string[]
---@field states string[] what `state` may be
---@field parent? string the reference through which it belongs to an organization
---@field unified? boolean it is among the unified_job_templates too
---@field fields table<string, TowerField>
---@field aliases table<string, string>
---@field prepare? fun(config: table): string? rewrites older forms, or says why it cannot
---@field steps string[] the modules in steps/ that follow once the object exists

local fields = {}

---@param field_type TowerFieldType
---@return fun(description: string, options?: table): TowerField
local function plain(field_type)
  return function(description, options)
    return tables.merge({ type = field_type, description = description }, options)
  end
end

---@param field_type TowerFieldType
---@return fun(endpoint: string, description: string, options?: table): TowerField
local function named(field_type)
  return function(endpoint, description, options)
    return tables.merge({ type = field_type, endpoint = endpoint, description = description }, options)
  end
end

fields.text, fields.flag, fields.count = plain("text"), plain("flag"), plain("count")
fields.vars, fields.data, fields.list, fields.any = plain("vars"), plain("data"), plain("list"), plain("any")
fields.reference, fields.links = named("reference"), named("links")

fields.STEERS = { steers = true }

fields.NAMED = {
  name = fields.text("Its name in AWX. A change renames the object."),
  new_name = fields.text("Its name from now on, where `name` is the one that it had.", fields.STEERS),
  description = fields.text("A description, which AWX shows."),
}

fields.COPIED = {
  copy_from = fields.text("The name of an object of this kind to start from, when this one is created.", fields.STEERS),
}

fields.SECRETS = {
  update_secrets = fields.flag("With false, secret values are sent only to create the object.", fields.STEERS),
}

fields.SCOPE = {
  organization = fields.reference("organizations", "The organization in which names are looked up.", fields.STEERS),
}

fields.PLACED = {
  instance_groups = fields.links("instance_groups", "Where jobs run, in order of preference.", { ordered = true }),
}

fields.NOTIFYING = {
  notification_templates_started = fields.links("notification_templates", "Who is told when a job starts."),
  notification_templates_success = fields.links("notification_templates", "Who is told when a job succeeds."),
  notification_templates_error = fields.links("notification_templates", "Who is told when a job fails."),
}

fields.APPROVING = {
  notification_templates_approvals = fields.links("notification_templates", "Who is told when an approval is due."),
}

return fields
