"""What a new AWX holds."""

from awx.objects import defaults
from awx.store import Store
from messages import Json

# name, kind, namespace, inputs (* marks a secret and ? a boolean)
CREDENTIAL_TYPES = [
    (
        "Machine",
        "ssh",
        "ssh",
        (
            "username password* ssh_key_data* ssh_public_key_data* ssh_key_unlock*"
            " become_method become_username become_password*"
        ),
    ),
    ("Source Control", "scm", "scm", "username password* ssh_key_data* ssh_key_unlock*"),
    ("Vault", "vault", "vault", "vault_password* vault_id"),
    ("Network", "net", "net", "username password* ssh_key_data* ssh_key_unlock* authorize? authorize_password*"),
    ("Amazon Web Services", "cloud", "aws", "username password* security_token*"),
    (
        "OpenStack",
        "cloud",
        "openstack",
        "username password* host project project_domain_name domain region verify_ssl?",
    ),
    ("VMware vCenter", "cloud", "vmware", "host username password*"),
    ("Red Hat Satellite 6", "cloud", "satellite6", "host username password*"),
    ("Google Compute Engine", "cloud", "gce", "username project ssh_key_data*"),
    (
        "Microsoft Azure Resource Manager",
        "cloud",
        "azure_rm",
        "subscription username password* client secret* tenant cloud_environment",
    ),
    ("GitHub Personal Access Token", "token", "github_token", "token*"),
    ("GitLab Personal Access Token", "token", "gitlab_token", "token*"),
    ("Insights", "insights", "insights", "username password*"),
    ("Red Hat Virtualization", "cloud", "rhv", "host username password* ca_file"),
    ("Red Hat Ansible Automation Platform", "cloud", "controller", "host username password* oauth_token* verify_ssl?"),
    (
        "OpenShift or Kubernetes API Bearer Token",
        "kubernetes",
        "kubernetes_bearer_token",
        "host bearer_token* verify_ssl? ssl_ca_cert*",
    ),
    ("Container Registry", "registry", "registry", "host username password* verify_ssl?"),
    ("Ansible Galaxy/Automation Hub API Token", "galaxy", "galaxy_api_token", "url auth_url token*"),
    ("GPG Public Key", "cryptography", "gpg_public_key", "gpg_public_key*"),
    (
        "HashiCorp Vault Secret Lookup",
        "external",
        "hashivault_kv",
        "url token* cacert role_id secret_id* namespace default_auth_path api_version",
    ),
    ("CyberArk Central Credential Provider Lookup", "external", "aim", "url app_id* client_key* client_cert* verify?"),
    ("Microsoft Azure Key Vault", "external", "azure_kv", "url client secret* tenant cloud_name"),
]


def input_field(word: str) -> Json:
    name = word.rstrip("*?")
    field = {"id": name, "label": name, "type": "boolean" if word.endswith("?") else "string"}
    return {**field, "secret": True} if word.endswith("*") else field


def install(store: Store, password: str) -> None:
    def add(type: str, **fields: object) -> Json:
        return store.add(type, {**defaults(type), **fields, "_builtin": True})

    add("organization", name="Default")
    add("user", username="admin", password=password, is_superuser=True)
    add("instance_group", name="controlplane")
    add("instance_group", name="default", is_container_group=True)
    add("execution_environment", name="AWX EE (latest)", image="awx-ee:latest")
    add("execution_environment", name="Control Plane Execution Environment", image="awx-ee:24.6.1", managed=True)
    for name, kind, namespace, inputs in CREDENTIAL_TYPES:
        fields = [input_field(word) for word in inputs.split()]
        add("credential_type", name=name, kind=kind, namespace=namespace, managed=True, inputs={"fields": fields})
    galaxy = store.all("credential_types", kind="galaxy")[0]
    add("credential", name="Ansible Galaxy", credential_type=galaxy["id"], managed=True)
