-- Organizations, who is in them, and their credentials.
local fields = require("reconcile.tower.kinds.fields")
local tables = require("lib.tables")

local text, flag, count, data = fields.text, fields.flag, fields.count, fields.data
local reference, links = fields.reference, fields.links

local TYPE_BY_KIND = {
  aws = "Amazon Web Services",
  azure_rm = "Microsoft Azure Resource Manager",
  gce = "Google Compute Engine",
  insights = "Insights",
  net = "Network",
  openstack = "OpenStack",
  rhv = "Red Hat Virtualization",
  satellite6 = "Red Hat Satellite 6",
  scm = "Source Control",
  ssh = "Machine",
  vault = "Vault",
  vmware = "VMware vCenter",
}

local INPUT_NAMES = [[host username password project ssh_key_data ssh_key_unlock authorize authorize_password client
  secret security_token subscription tenant domain become_method become_username become_password vault_password vault_id]]
local LOOSE_INPUTS = {}
for name in INPUT_NAMES:gmatch("%S+") do
  local description = ("Short for `inputs.%s`."):format(name)
  LOOSE_INPUTS[name] = name == "authorize" and flag(description) or text(description, { secret = true })
end

---@param config table
---@return string? problem
local function gather_inputs(config)
  if config.kind and not (config.credential_type or TYPE_BY_KIND[config.kind]) then
    return "kind must be one of " .. table.concat(tables.sorted_keys(TYPE_BY_KIND), ", ")
  end
  config.credential_type, config.kind = config.credential_type or TYPE_BY_KIND[config.kind], nil
  for name in pairs(LOOSE_INPUTS) do
    if config[name] ~= nil then
      config.inputs, config[name] = tables.merge({ [name] = config[name] }, config.inputs), nil
    end
  end
  for name, value in pairs(config.inputs or {}) do -- AWX refuses a number, with an error that quotes it
    config.inputs[name] = type(value) == "number" and tostring(value) or value
  end
end

local ROLE_FIELDS = {
  role = text("Such as admin, read, member, execute, use, update, adhoc, approval, auditor or project_admin."),
  lookup_organization = reference("organizations", "The organization in which names are looked up."),
  instance_groups = links("instance_groups", "Instance groups on which the role is granted."),
}
for _, party in ipairs({
  { "user", "users", "users", "%s to whom the role is granted." },
  { "team", "teams", "teams", "%s to which the role is granted." },
  { "target_team", "target_teams", "teams" },
  { "organization", "organizations", "organizations" },
  { "project", "projects", "projects" },
  { "inventory", "inventories", "inventories" },
  { "job_template", "job_templates", "job_templates" },
  { "workflow", "workflows", "workflow_job_templates" },
  { "credential", "credentials", "credentials" },
}) do
  local one, many, endpoint, purpose = party[1], party[2], party[3], party[4] or "%s on which the role is granted."
  local options = { within = endpoint ~= "users" and endpoint ~= "organizations" and "lookup_organization" or nil }
  ROLE_FIELDS[one] = reference(endpoint, purpose:format("One of the " .. endpoint:gsub("_", " ")), options)
  ROLE_FIELDS[many] = links(endpoint, purpose:format("More " .. endpoint:gsub("_", " ")), options)
end

return {
  {
    kind = "Organization",
    description = "An AWX organization. If the operator created it, the resources that belong to it are deleted with it.",
    endpoint = "organizations",
    key = { "name" },
    fields = tables.merge(fields.NAMED, fields.PLACED, fields.NOTIFYING, fields.APPROVING, {
      max_hosts = count("The most hosts that it may manage; 0 is no limit."),
      default_environment = reference("execution_environments", "The execution environment for jobs that name none."),
      galaxy_credentials = links("credentials", "The Galaxy servers to ask, in order.", { ordered = true }),
    }),
  },
  {
    kind = "User",
    description = "A local user of AWX.",
    endpoint = "users",
    key = { "username" },
    aliases = { superuser = "is_superuser", auditor = "is_system_auditor" },
    fields = tables.merge(fields.SECRETS, {
      username = text("The name to log in with. A change renames the user."),
      new_username = text("The name from now on, where `username` is the one that the user had.", fields.STEERS),
      password = text("The password, which AWX asks for to create a user.", { secret = true, keeps = true }),
      first_name = text("The given name."),
      last_name = text("The family name."),
      email = text("The email address."),
      is_superuser = flag("Whether the user administers all of AWX."),
      is_system_auditor = flag("Whether the user may read all of AWX."),
      organization = reference("organizations", "The organization that a new user is created in.", fields.STEERS),
    }),
  },
  {
    kind = "Team",
    description = "A team in an AWX organization. A Role gives it members and rights.",
    endpoint = "teams",
    key = { "name", "organization" },
    required = { "organization" },
    parent = "organization",
    fields = tables.merge(fields.NAMED, { organization = reference("organizations", "The team's organization.") }),
  },
  {
    kind = "Role",
    description = "Grants one AWX role to users and teams, on each of its targets. Other holders are left alone.",
    handler = "role",
    endpoint = "roles",
    name = "role",
    required = { "role" },
    states = { "present", "absent" },
    fields = ROLE_FIELDS,
  },
  {
    kind = "CredentialType",
    description = "A custom type of AWX credential: what it asks for, and how that reaches a job.",
    endpoint = "credential_types",
    key = { "name" },
    fields = tables.merge(fields.NAMED, {
      kind = text("cloud or net."),
      inputs = data("The `fields` that a credential has, and those that are `required`."),
      injectors = data("The `env`, `extra_vars` and `file` of a job. Put templates between {%raw%} and {%endraw%}."),
    }),
  },
  {
    kind = "Credential",
    description = "An AWX credential, owned by an organization, a user or a team.",
    endpoint = "credentials",
    key = { "name", "credential_type", "organization" },
    required = { "credential_type" },
    parent = "organization",
    prepare = gather_inputs,
    fields = tables.merge(fields.NAMED, fields.COPIED, fields.SECRETS, LOOSE_INPUTS, {
      credential_type = reference("credential_types", "Its type, such as Machine or Source Control."),
      kind = text("An older way to name a built-in type, such as ssh, scm or vault."),
      organization = reference("organizations", "The organization that owns it."),
      user = reference("users", "The user who owns it.", { once = true }),
      team = reference("teams", "The team that owns it.", { once = true }),
      inputs = data(
        "The values that its type asks for. Those not given stay.",
        { secret = true, keeps = true, merges = "credential_type" }
      ),
    }),
  },
  {
    kind = "CredentialInputSource",
    description = "Has AWX fetch one input of a credential from a secret store.",
    endpoint = "credential_input_sources",
    key = { "input_field_name", "target_credential" },
    required = { "target_credential" },
    parent = "target_credential",
    fields = tables.merge(fields.SCOPE, {
      description = fields.NAMED.description,
      input_field_name = text("The input that is fetched."),
      target_credential = reference("credentials", "The credential that has the input.", { within = "organization" }),
      source_credential = reference("credentials", "The credential for the secret store."),
      metadata = data("Where in the store the value is."),
    }),
  },
  {
    kind = "Notification",
    description = "An AWX notification template: a place to which news of jobs is sent.",
    modules = { "notification", "notification_template" },
    endpoint = "notification_templates",
    key = { "name", "organization" },
    parent = "organization",
    fields = tables.merge(fields.NAMED, fields.COPIED, fields.SECRETS, {
      organization = reference("organizations", "Its organization."),
      notification_type = text("Such as email, slack, webhook, pagerduty or grafana."),
      notification_configuration = data(
        "The settings that its type asks for. Those not given stay.",
        { secret = true, keeps = true, merges = "notification_type" }
      ),
      messages = data("Its own wording of messages. Put templates between {%raw%} and {%endraw%}."),
    }),
  },
}
