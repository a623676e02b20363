-- Projects, and what runs from them.
local fields = require("reconcile.tower.kinds.fields")
local tables = require("lib.tables")

local text, flag, count, vars, data = fields.text, fields.flag, fields.count, fields.vars, fields.data
local reference, links = fields.reference, fields.links

---The flags ask_X_on_launch, and their aliases ask_X.
---@param words string
---@return table<string, TowerField> flags
---@return table<string, string> aliases
local function prompts(words)
  local flags, aliases = {}, { ask_extra_vars = "ask_variables_on_launch" }
  for word in words:gmatch("%S+") do
    local name = ("ask_%s_on_launch"):format(word)
    flags[name], aliases["ask_" .. word] = flag(("Whether a launch may set the %s."):format(word:gsub("_", " "))), name
  end
  return flags, aliases
end

local WORKFLOW_PROMPTS = "variables inventory limit scm_branch labels tags skip_tags"
local workflow_prompts, workflow_aliases = prompts(WORKFLOW_PROMPTS)
local job_prompts, job_aliases = prompts(
  WORKFLOW_PROMPTS
    .. " diff_mode job_type verbosity credential execution_environment forks instance_groups job_slice_count timeout"
)

local LAUNCH = {
  inventory = reference("inventories", "The inventory to run against."),
  limit = text("A host pattern that narrows the inventory."),
  scm_branch = text("Another branch than the project's, which must allow that."),
  job_tags = text("The tags to run, separated by commas."),
  skip_tags = text("The tags to skip, separated by commas."),
  labels = links("labels", "Labels, which must exist in AWX."),
}

local JOB = tables.merge(LAUNCH, fields.PLACED, {
  job_type = text("run or check."),
  credentials = links("credentials", "The credentials of a job: one of each type."),
  execution_environment = reference("execution_environments", "The execution environment of a job."),
  diff_mode = flag("Whether tasks show what they change."),
  forks = count("How many hosts are worked on at once."),
  job_slice_count = count("Into how many jobs a launch is split."),
  timeout = count("After how many seconds a job is cancelled."),
  verbosity = count("From 0 to 5."),
})

local OVERRIDES = tables.merge(JOB, fields.SCOPE, {
  extra_data = data("Extra vars, which the template must prompt for.", { secret = true }),
})

local TEMPLATE = tables.merge(fields.NAMED, fields.COPIED, fields.NOTIFYING, {
  extra_vars = vars("Extra vars."),
  allow_simultaneous = flag("Whether it may run several times at once."),
  survey_enabled = flag("Whether a launch asks the survey's questions."),
  survey_spec = data(
    "The survey: `name`, `description` and `spec`. {} removes it.",
    { steers = true, secret = true, keeps = true }
  ),
  webhook_service = text("github, gitlab or bitbucket_dc."),
  webhook_credential = reference("credentials", "The token with which status is reported to that service."),
})

local WORKFLOW = {
  kind = "WorkflowJobTemplate",
  description = "An AWX workflow. Its nodes are inline, or WorkflowJobTemplateNode resources.",
  endpoint = "workflow_job_templates",
  key = { "name", "organization" },
  parent = "organization",
  unified = true,
  steps = { "survey", "nodes" },
  aliases = tables.merge(
    workflow_aliases,
    { survey = "survey_spec", schema = "workflow_nodes", destroy_current_schema = "destroy_current_nodes" }
  ),
  fields = tables.merge(TEMPLATE, LAUNCH, fields.APPROVING, workflow_prompts, {
    organization = reference("organizations", "Its organization."),
    workflow_nodes = fields.list(
      "Nodes, each with `identifier`, `unified_job_template` and `related`; or a tree as tower-cli wrote it.",
      { steers = true, secret = true, only_in = "extra_data" }
    ),
    destroy_current_nodes = flag("Whether nodes that `workflow_nodes` does not list are removed.", fields.STEERS),
  }),
}

---@param config table
local function gather_credentials(config)
  for _, name in ipairs({ "credential", "vault_credential" }) do
    if config[name] and config[name] ~= "" then
      config.credentials = tables.concat(config.credentials, { config[name] })
    end
    config[name] = nil
  end
end

---@param config table
---@return string? problem
local function check_node(config)
  return config.approval_node and config.unified_job_template and "approval_node excludes unified_job_template" or nil
end

---@param outcome string
---@return TowerField
local function edges(outcome)
  local description = ("The identifiers of the nodes that run after this one %s."):format(outcome)
  return links("workflow_job_template_nodes", description, { within = "workflow_job_template" })
end

return {
  {
    kind = "Project",
    description = "An AWX project: a repository of playbooks. It is Ready once it has synced.",
    endpoint = "projects",
    key = { "name", "organization" },
    parent = "organization",
    unified = true,
    steps = { "sync" },
    aliases = { scm_credential = "credential", scm_allow_override = "allow_override", job_timeout = "timeout" },
    fields = tables.merge(fields.NAMED, fields.COPIED, fields.NOTIFYING, {
      organization = reference("organizations", "Its organization."),
      scm_type = text("git, svn, insights, archive or manual.", { values = { manual = "" } }),
      scm_url = text("The repository's URL."),
      scm_branch = text("A branch, tag or commit."),
      scm_refspec = text("More refs to fetch."),
      scm_clean = flag("Whether local changes are dropped before a sync."),
      scm_delete_on_update = flag("Whether each sync starts from nothing."),
      scm_track_submodules = flag("Whether submodules follow their branch."),
      scm_update_on_launch = flag("Whether it syncs before each job."),
      scm_update_cache_timeout = count("For how many seconds a sync counts as current."),
      allow_override = flag("Whether a template may choose another branch."),
      local_path = text("The folder of a manual project."),
      timeout = count("After how many seconds a sync is cancelled."),
      credential = reference("credentials", "The credential for the repository."),
      signature_validation_credential = reference("credentials", "The key that its content is signed with."),
      default_environment = reference("execution_environments", "The execution environment for jobs that name none."),
      wait = flag("With false, it is Ready whatever becomes of the sync.", fields.STEERS),
      update_project = flag("Whether every edit of this resource starts a sync.", fields.STEERS),
      interval = count("How many seconds lie at least between looks at a sync.", fields.STEERS),
    }),
  },
  {
    kind = "JobTemplate",
    description = "An AWX job template: a playbook, with its inventory and credentials.",
    endpoint = "job_templates",
    key = { "name", "organization" },
    parent = "organization",
    unified = true,
    steps = { "survey" },
    prepare = gather_credentials,
    aliases = tables.merge(job_aliases, {
      concurrent_jobs_enabled = "allow_simultaneous",
      diff_mode_enabled = "diff_mode",
      fact_caching_enabled = "use_fact_cache",
      force_handlers_enabled = "force_handlers",
    }),
    fields = tables.merge(TEMPLATE, JOB, job_prompts, {
      organization = reference("organizations", "The organization of its project.", fields.STEERS),
      project = reference("projects", "The project with the playbook.", { within = "organization", synced = true }),
      playbook = text("The playbook's path in the project."),
      credential = reference("credentials", "One more of `credentials`."),
      vault_credential = reference("credentials", "One more of `credentials`."),
      become_enabled = flag("Whether tasks run with raised privileges."),
      force_handlers = flag("Whether handlers run after a failure."),
      use_fact_cache = flag("Whether facts are kept between jobs."),
      start_at_task = text("The task to begin with."),
      host_config_key = text("The key with which a host may ask for a job.", { secret = true }),
      prevent_instance_group_fallback = flag("Whether jobs run only in its own instance groups."),
    }),
  },
  {
    kind = "Schedule",
    description = "Launches an AWX template, project sync or inventory import at set times.",
    endpoint = "schedules",
    key = { "name", "unified_job_template" },
    required = { "unified_job_template" },
    parent = "unified_job_template",
    fields = tables.merge(fields.NAMED, OVERRIDES, {
      unified_job_template = reference("unified_job_templates", "What is launched.", { within = "organization" }),
      rrule = text("When, such as `DTSTART:20300101T000000Z RRULE:FREQ=DAILY;INTERVAL=1`."),
      enabled = flag("Whether it launches anything."),
    }),
  },
  WORKFLOW,
  tables.merge(WORKFLOW, {
    kind = "WorkflowTemplate",
    description = "An AWX workflow, under the older name of WorkflowJobTemplate.",
  }),
  {
    kind = "WorkflowJobTemplateNode",
    description = "One step of an AWX workflow, and the steps that follow it.",
    endpoint = "workflow_job_template_nodes",
    key = { "identifier", "workflow_job_template" },
    required = { "workflow_job_template" },
    parent = "workflow_job_template",
    steps = { "approval" },
    prepare = check_node,
    aliases = { workflow = "workflow_job_template" },
    fields = tables.merge(OVERRIDES, {
      identifier = text("Its name within the workflow."),
      workflow_job_template = reference(
        "workflow_job_templates",
        "Its workflow.",
        { within = "organization", fixed = true }
      ),
      unified_job_template = reference("unified_job_templates", "What it runs.", { within = "lookup_organization" }),
      lookup_organization = reference("organizations", "The organization of what it runs.", fields.STEERS),
      approval_node = data("Makes it wait for an approval: `name`, `description` and `timeout`.", fields.STEERS),
      all_parents_must_converge = flag("Whether it runs only after all the nodes that lead to it."),
      success_nodes = edges("has succeeded"),
      failure_nodes = edges("has failed"),
      always_nodes = edges("has ended"),
    }),
  },
}
