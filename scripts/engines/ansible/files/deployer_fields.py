"""Makes each field of the spec a variable, unless the content defines one of that name.

Ansible has no source of variables below a role's defaults, and what a vars plugin returns would beat those. So the
fields arrive inside one extra var, and this fills in the missing names when Ansible adds the extra vars to the rest.
It is a vars plugin because those are loaded before the playbook is read.
"""

from typing import Any

from ansible.plugins.vars import BaseVarsPlugin
from ansible.vars import manager

FIELDS = "_deployer_fields"
combine_vars = manager.combine_vars


def combine_over_fields(lower: Any, higher: Any, *arguments: Any, **options: Any) -> Any:
    if FIELDS in higher:
        lower = {**higher[FIELDS], **lower}
    return combine_vars(lower, higher, *arguments, **options)


manager.combine_vars = combine_over_fields


class VarsModule(BaseVarsPlugin):
    def get_vars(self, *_arguments: Any, **_options: Any) -> dict:
        return {}
