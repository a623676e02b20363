/* One YAML document, for the reader of whole files. */
#pragma once

#include "deployer/yaml.h"

#define YAML_MOST_NODES 250000
#define YAML_MOST_EXPANDED (32 * MIB)

/* What a file may expand to, over all its documents. */
struct yaml_budget {
    size_t nodes, bytes;
    size_t containers; /* as written: an alias shares its anchor's */
};

/* The first document of valid UTF-8 that starts at line `first_line` of its file. *out is NULL if it is empty. */
bool yaml_parse_document(json_object **out, const char *text, size_t size, size_t first_line, enum yaml_scalars scalars,
                         struct yaml_budget *budget, struct failure *failure);
