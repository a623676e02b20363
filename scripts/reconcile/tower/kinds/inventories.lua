-- Inventories, and what is in them.
local fields = require("reconcile.tower.kinds.fields")
local tables = require("lib.tables")

local text, flag, count, vars = fields.text, fields.flag, fields.count, fields.vars
local reference, links = fields.reference, fields.links

local IN_INVENTORY = tables.merge(fields.NAMED, fields.SCOPE, {
  inventory = reference("inventories", "Its inventory.", { within = "organization", fixed = true }),
})

return {
  {
    kind = "Inventory",
    plural = "inventories",
    description = "An AWX inventory.",
    endpoint = "inventories",
    key = { "name", "organization" },
    required = { "organization" },
    parent = "organization",
    fields = tables.merge(fields.NAMED, fields.COPIED, fields.PLACED, {
      organization = reference("organizations", "Its organization."),
      variables = vars("Variables for all of its hosts."),
      kind = text("Empty, smart or constructed."),
      host_filter = text("What selects the hosts of a smart inventory."),
      input_inventories = links(
        "inventories",
        "What a constructed inventory is made from, in order.",
        { ordered = true }
      ),
      prevent_instance_group_fallback = flag("Whether jobs run only in its own instance groups."),
    }),
  },
  {
    kind = "Host",
    description = "A host in an AWX inventory.",
    endpoint = "hosts",
    key = { "name", "inventory" },
    required = { "inventory" },
    parent = "inventory",
    fields = tables.merge(IN_INVENTORY, {
      enabled = flag("Whether jobs include it."),
      variables = vars("The host's variables."),
    }),
  },
  {
    kind = "Group",
    description = "A group of hosts in an AWX inventory.",
    endpoint = "groups",
    key = { "name", "inventory" },
    required = { "inventory" },
    parent = "inventory",
    aliases = { groups = "children", preserve_existing_groups = "preserve_existing_children" },
    fields = tables.merge(IN_INVENTORY, {
      variables = vars("The group's variables."),
      hosts = links("hosts", "Its hosts.", { within = "inventory", unless = "preserve_existing_hosts" }),
      children = links("groups", "Its groups.", { within = "inventory", unless = "preserve_existing_children" }),
      preserve_existing_hosts = flag("Whether hosts that are not listed stay in it.", fields.STEERS),
      preserve_existing_children = flag("Whether groups that are not listed stay in it.", fields.STEERS),
    }),
  },
  {
    kind = "InventorySource",
    description = "A place from which AWX imports the hosts of an inventory.",
    endpoint = "inventory_sources",
    key = { "name", "inventory" },
    required = { "inventory" },
    parent = "inventory",
    unified = true,
    fields = tables.merge(IN_INVENTORY, fields.NOTIFYING, {
      source = text("Such as scm, ec2, gce, azure_rm, vmware or controller.", { values = { tower = "controller" } }),
      source_project = reference(
        "projects",
        "The project of an scm source.",
        { within = "organization", synced = true }
      ),
      source_path = text("The inventory file in that project."),
      source_vars = vars("The settings of the inventory plugin."),
      scm_branch = text("Another branch than the project's."),
      credential = reference("credentials", "The credential for the source."),
      execution_environment = reference("execution_environments", "The execution environment of an import."),
      enabled_var = text("The host variable that says whether a host is enabled."),
      enabled_value = text("Its value for a host that is."),
      host_filter = text("A regular expression for the names of the hosts to import."),
      limit = text("A host pattern, for a constructed inventory."),
      overwrite = flag("Whether hosts and groups that have left the source are removed."),
      overwrite_vars = flag("Whether variables are replaced, and not merged."),
      update_on_launch = flag("Whether it is imported before each job."),
      update_cache_timeout = count("For how many seconds an import counts as current."),
      timeout = count("After how many seconds an import is cancelled."),
      verbosity = count("From 0 to 2."),
    }),
  },
}
