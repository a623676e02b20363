"""The objects that a client can write: their fields, natural keys, associations and roles."""

from dataclasses import dataclass, field, replace

from awx.fields import FLAG, INTEGER, MAPPING, TEXT, VARIABLES, Field, choice, default, parent, reference, required


@dataclass(frozen=True)
class Kind:
    type: str
    fields: dict[str, Field] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    associations: dict[str, str] = field(default_factory=dict)  # sub-endpoint -> endpoint of the members
    roles: str = ""


def flags(names: str) -> dict[str, Field]:
    return dict.fromkeys(names.split(), FLAG)


def prompts(names: str) -> dict[str, Field]:
    return {f"ask_{name}_on_launch": FLAG for name in names.split()}


def notifications(*more: str) -> dict[str, str]:
    events = ("started", "success", "error", *more)
    return {f"notification_templates_{event}": "notification_templates" for event in events}


def same_name(*endpoints: str) -> dict[str, str]:
    return {endpoint: endpoint for endpoint in endpoints}


NAMED = {"name": required(TEXT), "description": TEXT}
ORGANIZATION = reference("organizations")
ENVIRONMENT = reference("execution_environments")
CREDENTIAL = reference("credentials")
VERBOSITY = choice(0, 1, 2, 3, 4, 5)
JOB_TYPE = choice("run", "check")
UNSET_TEXT = default(TEXT, None)
WEBHOOK = {"webhook_service": choice("", "github", "gitlab", "bitbucket_dc"), "webhook_credential": CREDENTIAL}
SOURCES = "file constructed scm ec2 gce azure_rm vmware satellite6 openstack rhv controller insights terraform"
NOTIFIERS = "awssns email grafana irc mattermost pagerduty rocketchat slack twilio webhook"

# What a launch, a schedule or a node may override.
OVERRIDES = {
    "inventory": reference("inventories"),
    "execution_environment": ENVIRONMENT,
    "job_type": default(JOB_TYPE, None),
    "diff_mode": default(FLAG, None),
    "verbosity": default(VERBOSITY, None),
    **dict.fromkeys(("scm_branch", "job_tags", "skip_tags", "limit"), UNSET_TEXT),
    **dict.fromkeys(("forks", "job_slice_count", "timeout"), default(INTEGER, None)),
}
# The flag by which a template allows each override.
PROMPT_FLAGS = {
    "job_tags": "ask_tags_on_launch",
    "credentials": "ask_credential_on_launch",
    **{name: f"ask_{name}_on_launch" for name in (*OVERRIDES, "labels", "instance_groups") if name != "job_tags"},
}
EDGES = ("success_nodes", "failure_nodes", "always_nodes")

KINDS = {
    "organizations": Kind(
        "organization",
        {**NAMED, "max_hosts": INTEGER, "default_environment": ENVIRONMENT},
        ("name",),
        {"galaxy_credentials": "credentials", **same_name("instance_groups"), **notifications("approvals")},
        "admin execute project_admin inventory_admin credential_admin workflow_admin notification_admin"
        " job_template_admin execution_environment_admin auditor member read approval",
    ),
    "users": Kind(
        "user",
        {
            "username": required(TEXT),
            **dict.fromkeys(("first_name", "last_name", "email", "password"), TEXT),
            **flags("is_superuser is_system_auditor"),
        },
        ("username",),
    ),
    "teams": Kind(
        "team", {**NAMED, "organization": parent("organizations")}, ("organization", "name"), roles="admin member read"
    ),
    "credential_types": Kind(
        "credential_type",
        {**NAMED, "kind": required(TEXT), "inputs": MAPPING, "injectors": MAPPING},
        ("name", "kind"),
    ),
    "credentials": Kind(
        "credential",
        {
            **NAMED,
            "organization": replace(ORGANIZATION, cascades=True),
            "credential_type": parent("credential_types"),
            "inputs": MAPPING,
            "user": replace(reference("users"), fixed=True),
            "team": replace(reference("teams"), fixed=True),
        },
        ("organization", "name", "credential_type"),
        roles="admin use read",
    ),
    "credential_input_sources": Kind(
        "credential_input_source",
        {
            "description": TEXT,
            "input_field_name": required(TEXT),
            "metadata": MAPPING,
            "target_credential": parent("credentials"),
            "source_credential": parent("credentials"),
        },
        ("target_credential", "input_field_name"),
    ),
    "projects": Kind(
        "project",
        {
            **NAMED,
            **dict.fromkeys(("local_path", "scm_url", "scm_branch", "scm_refspec"), TEXT),
            **flags("scm_clean scm_track_submodules scm_delete_on_update scm_update_on_launch allow_override"),
            "scm_type": choice("", "git", "svn", "insights", "archive"),
            "scm_update_cache_timeout": INTEGER,
            "timeout": INTEGER,
            "organization": ORGANIZATION,
            "credential": CREDENTIAL,
            "signature_validation_credential": CREDENTIAL,
            "default_environment": ENVIRONMENT,
        },
        ("name", "organization"),
        notifications(),
        "admin use update read",
    ),
    "inventories": Kind(
        "inventory",
        {
            **NAMED,
            "organization": required(ORGANIZATION),
            "kind": choice("", "smart", "constructed"),
            "host_filter": UNSET_TEXT,
            "variables": VARIABLES,
            "prevent_instance_group_fallback": FLAG,
        },
        ("name", "organization"),
        {"input_inventories": "inventories", **same_name("instance_groups")},
        "admin update adhoc use read",
    ),
    "hosts": Kind(
        "host",
        {
            **NAMED,
            "inventory": replace(parent("inventories"), fixed=True),
            "enabled": default(FLAG, True),
            "instance_id": TEXT,
            "variables": VARIABLES,
        },
        ("name", "inventory"),
    ),
    "groups": Kind(
        "group",
        {**NAMED, "inventory": replace(parent("inventories"), fixed=True), "variables": VARIABLES},
        ("name", "inventory"),
        {"hosts": "hosts", "children": "groups"},
    ),
    "inventory_sources": Kind(
        "inventory_source",
        {
            **NAMED,
            **dict.fromkeys(("source_path", "scm_branch", "enabled_var", "enabled_value"), TEXT),
            **dict.fromkeys(("host_filter", "limit"), TEXT),
            **flags("overwrite overwrite_vars update_on_launch"),
            "inventory": parent("inventories"),
            "source": choice("", *SOURCES.split()),
            "source_vars": VARIABLES,
            "source_project": replace(reference("projects"), cascades=True),
            "credential": CREDENTIAL,
            "execution_environment": ENVIRONMENT,
            "timeout": INTEGER,
            "update_cache_timeout": INTEGER,
            "verbosity": choice(1, 0, 2),
        },
        ("name", "inventory"),
        notifications(),
    ),
    "job_templates": Kind(
        "job_template",
        {
            **NAMED,
            **WEBHOOK,
            **dict.fromkeys(("playbook", "scm_branch", "limit", "job_tags", "skip_tags"), TEXT),
            **dict.fromkeys(("start_at_task", "host_config_key"), TEXT),
            **flags("force_handlers use_fact_cache survey_enabled become_enabled diff_mode allow_simultaneous"),
            **dict.fromkeys(PROMPT_FLAGS.values(), FLAG),
            **prompts("variables"),
            "prevent_instance_group_fallback": FLAG,
            "job_type": JOB_TYPE,
            "inventory": reference("inventories"),
            "project": reference("projects"),
            "execution_environment": ENVIRONMENT,
            "extra_vars": VARIABLES,
            "verbosity": VERBOSITY,
            "forks": INTEGER,
            "timeout": INTEGER,
            "job_slice_count": default(INTEGER, 1),
        },
        ("name", "organization"),
        {**same_name("credentials", "labels", "instance_groups"), **notifications()},
        "admin execute read",
    ),
    "notification_templates": Kind(
        "notification_template",
        {
            **NAMED,
            "organization": parent("organizations"),
            "notification_type": required(choice(*NOTIFIERS.split())),
            "notification_configuration": MAPPING,
            "messages": default(MAPPING, dict.fromkeys(("started", "success", "error", "workflow_approval"))),
        },
        ("organization", "name"),
    ),
    "schedules": Kind(
        "schedule",
        {
            **NAMED,
            **OVERRIDES,
            "rrule": required(TEXT),
            "enabled": default(FLAG, True),
            "extra_data": MAPPING,
            "unified_job_template": parent("unified_job_templates"),
        },
        ("unified_job_template", "name"),
        same_name("credentials", "labels", "instance_groups"),
    ),
    "workflow_job_templates": Kind(
        "workflow_job_template",
        {
            **NAMED,
            **WEBHOOK,
            **dict.fromkeys(("limit", "scm_branch", "job_tags", "skip_tags"), UNSET_TEXT),
            **flags("survey_enabled allow_simultaneous"),
            **prompts("variables inventory scm_branch limit labels tags skip_tags"),
            "organization": ORGANIZATION,
            "inventory": reference("inventories"),
            "extra_vars": VARIABLES,
        },
        ("name", "organization"),
        {**same_name("labels"), **notifications("approvals")},
        "admin execute read approval",
    ),
    "workflow_job_template_nodes": Kind(
        "workflow_job_template_node",
        {
            **OVERRIDES,
            "identifier": TEXT,
            "extra_data": MAPPING,
            "all_parents_must_converge": FLAG,
            "workflow_job_template": replace(parent("workflow_job_templates"), fixed=True),
            "unified_job_template": reference("unified_job_templates"),
        },
        ("identifier", "workflow_job_template"),
        {
            **dict.fromkeys(EDGES, "workflow_job_template_nodes"),
            **same_name("credentials", "labels", "instance_groups"),
        },
    ),
    "workflow_approval_templates": Kind("workflow_approval_template", {**NAMED, "timeout": INTEGER}),
    "labels": Kind(
        "label", {"name": required(TEXT), "organization": parent("organizations")}, ("name", "organization")
    ),
    "applications": Kind(
        "o_auth2_application", {**NAMED, "organization": parent("organizations")}, ("name", "organization")
    ),
    "instance_groups": Kind(
        "instance_group", {"name": required(TEXT), "is_container_group": FLAG}, ("name",), roles="admin use read"
    ),
    "execution_environments": Kind(
        "execution_environment",
        {
            **NAMED,
            "image": required(TEXT),
            "pull": choice("", "always", "missing", "never"),
            "organization": replace(ORGANIZATION, cascades=True),
            "credential": CREDENTIAL,
        },
        ("name",),
    ),
    # Only AWX makes these.
    "roles": Kind("role", associations=same_name("users", "teams")),
    "jobs": Kind("job"),
    "workflow_jobs": Kind("workflow_job"),
    "workflow_job_nodes": Kind("workflow_job_node"),
    "workflow_approvals": Kind("workflow_approval"),
    "project_updates": Kind("project_update"),
    "inventory_updates": Kind("inventory_update"),
}

ENDPOINTS = {kind.type: endpoint for endpoint, kind in KINDS.items()}
ORDERED = ("instance_groups", "galaxy_credentials", "input_inventories")
# The type of job that each type of template starts.
JOB_TYPES = {
    "job_template": "job",
    "workflow_job_template": "workflow_job",
    "workflow_approval_template": "workflow_approval",
    "project": "project_update",
    "inventory_source": "inventory_update",
}
UNIONS = {"unified_job_templates": tuple(JOB_TYPES), "unified_jobs": tuple(JOB_TYPES.values())}
# References that AWX fills in by itself.
DERIVED_REFERENCES = ("organization", "inventory", "project", "unified_job_template", "job_template", "created_by")


def kind_of(item: dict) -> Kind:
    return KINDS[ENDPOINTS[item["type"]]]


def references_of(item: dict) -> list[str]:
    declared = [name for name, each in kind_of(item).fields.items() if each.target]
    return [name for name in dict.fromkeys((*declared, *DERIVED_REFERENCES)) if name in item]
