/* libyaml's events become a tree: tags, aliases and merge keys, within limits. */
#include "yaml_document.h"

#include <string.h>
#include <yaml.h>

#include "deployer/map.h"
#include "deployer/text.h"

#define TAG_PREFIX "tag:yaml.org,2002:"

/* An alias shares the anchor's tree, and is charged what a copy would cost. */
struct anchor {
    json_object *value;
    size_t nodes, bytes;
    int height;
    bool complete;
};

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *text;
    size_t first_line;
    enum yaml_scalars scalars;
    struct map anchors;
    struct yaml_budget *budget;
    size_t nodes, aliased_nodes, bytes;
    int deepest;
    struct failure *failure;
};

static bool read_node(json_object **out, struct reader *reader, int depth);

static bool reject(struct reader *reader, const char *problem)
{
    return fail(reader->failure, "Invalid", "line %zu: %s", reader->first_line + reader->event.start_mark.line,
                problem);
}

static bool reject_past(struct reader *reader, const char *problem, size_t limit, const char *unit)
{
    return fail(reader->failure, "Invalid", "line %zu: %s %zu %s", reader->first_line + reader->event.start_mark.line,
                problem, limit, unit);
}

/* Typos that are hard to see, in the line of an error or the one before it. libyaml's own words do not name them. */
static const char *likely_cause(const struct reader *reader, size_t line)
{
    const char *start = reader->text, *cause = "";

    for (size_t number = reader->first_line; number <= line && *start; number++) {
        size_t size = strcspn(start, "\n");
        const char *content = start + strspn(start, " ");

        if (number + 1 >= line) {
            cause = *content == '\t'                     ? "; indent with spaces, not tabs"
                    : text_starts_with(content, "```")   ? "; remove the Markdown code fence"
                    : text_starts_with(content, "//")    ? "; a comment starts with #, and JSON has none"
                    : memmem(start, size, "\xC2\xA0", 2) ? "; replace the no-break space with a plain one"
                                                         : cause;
        }
        start += size + (start[size] != '\0');
    }
    return cause;
}

static bool next_event(struct reader *reader)
{
    yaml_parser_t *parser = &reader->parser;

    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(parser, &reader->event))
        return true;
    size_t line = reader->first_line + parser->problem_mark.line;
    for (size_t i = 0; parser->error == YAML_READER_ERROR && i < parser->problem_offset; i++)
        line += reader->text[i] == '\n'; /* such an error has an offset and no mark */
    size_t context_line = reader->first_line + parser->context_mark.line;
    if (parser->context && context_line != line)
        return fail(reader->failure, "Invalid", "line %zu: %s (%s from line %zu)%s", line, parser->problem,
                    parser->context, context_line, likely_cause(reader, line));
    return fail(reader->failure, "Invalid", "line %zu: %s%s", line, parser->problem ? parser->problem : "not YAML",
                likely_cause(reader, line));
}

static bool charge(struct reader *reader, size_t nodes, size_t bytes, int depth)
{
    if (depth > JSON_DEEPEST)
        return reject_past(reader, "the document is nested more than", JSON_DEEPEST, "levels deep");
    if (nodes > reader->budget->nodes)
        return reject_past(reader, "the file expands to more than", YAML_MOST_NODES, "values and keys");
    if (bytes > reader->budget->bytes)
        return reject_past(reader, "the file expands to more than", YAML_MOST_EXPANDED / MIB, "MiB of text");
    reader->budget->nodes -= nodes;
    reader->budget->bytes -= bytes;
    reader->nodes += nodes;
    reader->bytes += bytes;
    if (depth > reader->deepest)
        reader->deepest = depth;
    return true;
}

static bool is_plain(const yaml_event_t *event)
{
    return event->type == YAML_SCALAR_EVENT && event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           !event->data.scalar.tag;
}

static bool read_binary(json_object **out, struct reader *reader, const char *text, size_t size)
{
    struct buffer bytes = {0}, repaired = {0};
    bool valid = text_add_base64_decoded(&bytes, text, size);

    text_add_utf8(&repaired, buffer_text(&bytes), bytes.size);
    *out = json_object_new_string_len(buffer_text(&repaired), (int)repaired.size);
    buffer_clear(&bytes);
    buffer_clear(&repaired);
    return valid || reject(reader, "a !!binary value is not base64");
}

static bool matches_tag(json_object *value, const char *type, const char *text)
{
    if (text_equal(type, "int"))
        return json_object_is_type(value, json_type_int) && !strchr(text, '.');
    if (text_equal(type, "float"))
        return json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double);
    return json_object_is_type(value, text_equal(type, "bool") ? json_type_boolean : json_type_null);
}

static bool read_scalar(json_object **out, struct reader *reader)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    const char *tag = (const char *)reader->event.data.scalar.tag;
    const char *type = tag && text_starts_with(tag, TAG_PREFIX) ? tag + strlen(TAG_PREFIX) : "";
    size_t size = reader->event.data.scalar.length;
    bool typed =
        text_equal(type, "int") || text_equal(type, "float") || text_equal(type, "bool") || text_equal(type, "null");

    if (text_equal(type, "binary"))
        return read_binary(out, reader, text, size);
    if (reader->scalars == YAML_AS_TYPED || !(typed || is_plain(&reader->event))) {
        *out = json_object_new_string_len(text, (int)size);
        return true;
    }
    if (!yaml_resolve_plain(out, text))
        return reject(reader, "JSON has no infinity or NaN; quote the value");
    return !typed || matches_tag(*out, type, text) || reject(reader, "the value does not fit its tag");
}

static bool read_alias(json_object **out, struct reader *reader, int depth)
{
    struct anchor *anchor = map_get(&reader->anchors, (const char *)reader->event.data.alias.anchor);

    if (!anchor || !anchor->complete)
        return reject(reader, anchor ? "an anchor contains itself" : "an alias names no anchor of this document");
    if (!charge(reader, anchor->nodes, anchor->bytes, depth + anchor->height))
        return false;
    reader->aliased_nodes += anchor->nodes;
    if (reader->nodes > 1000 && reader->aliased_nodes * 100 > reader->nodes * 99)
        return reject(reader, "over 99% of the document's values come from aliases");
    *out = json_object_get(anchor->value);
    return true;
}

static bool read_sequence(json_object *array, struct reader *reader, int depth)
{
    while (next_event(reader)) {
        json_object *item;

        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (!read_node(&item, reader, depth + 1))
            return false;
        json_object_array_add(array, item);
    }
    return false;
}

static bool merge_map(json_object *into, json_object *from, struct reader *reader)
{
    if (!json_object_is_type(from, json_type_object))
        return reject(reader, "<< needs a map or a list of maps");
    json_object_object_foreach (from, key, value)
        json_object_object_add(into, key, json_object_get(value));
    return true;
}

static bool read_merge(json_object *into, struct reader *reader, int depth)
{
    json_object *from;

    if (!next_event(reader))
        return false;
    bool is_list = reader->event.type == YAML_SEQUENCE_START_EVENT;
    if (!read_node(&from, reader, depth + 1))
        return false;
    bool merged = is_list || merge_map(into, from, reader);
    for (size_t i = is_list ? json_length(from) : 0; merged && i > 0; i--) /* the first wins */
        merged = merge_map(into, json_object_array_get_idx(from, i - 1), reader);
    json_object_put(from);
    return merged;
}

static char *read_key(struct reader *reader, int depth)
{
    json_object *node = NULL;
    char *key = NULL;

    if (is_plain(&reader->event) && reader->scalars == YAML_RESOLVED && !reader->event.data.scalar.anchor) {
        if (!charge(reader, 1, reader->event.data.scalar.length, depth))
            return NULL;
        key = yaml_resolve_key((const char *)reader->event.data.scalar.value);
    } else if (!read_node(&node, reader, depth)) {
        return NULL;
    } else if (json_object_is_type(node, json_type_string)) {
        if (strlen(json_object_get_string(node)) == (size_t)json_object_get_string_len(node))
            key = mem_string(json_object_get_string(node));
    } else if (!json_object_is_type(node, json_type_object) && !json_object_is_type(node, json_type_array)) {
        key = yaml_resolve_key(json_text(node));
    }
    json_object_put(node);
    if (!key)
        reject(reader, "this cannot be a key; a value that starts with {{ needs quotes");
    return key;
}

static bool read_mapping(json_object *object, struct reader *reader, int depth)
{
    while (next_event(reader)) {
        json_object *value;

        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return true;
        if (is_plain(&reader->event) && text_equal((const char *)reader->event.data.scalar.value, "<<")) {
            if (!read_merge(object, reader, depth))
                return false;
            continue;
        }
        char *key = read_key(reader, depth + 1);
        bool complete = key && next_event(reader) && read_node(&value, reader, depth + 1);
        if (complete)
            json_object_object_add(object, key, value);
        free(key);
        if (!complete)
            return false;
    }
    return false;
}

/* A %TAG directive makes a short tag stand for a long one, which libyaml spells out each time. */
static size_t tag_size(const yaml_event_t *event)
{
    const yaml_char_t *tag = event->type == YAML_SCALAR_EVENT           ? event->data.scalar.tag
                             : event->type == YAML_SEQUENCE_START_EVENT ? event->data.sequence_start.tag
                                                                        : event->data.mapping_start.tag;

    return tag ? strlen((const char *)tag) : 0;
}

static bool read_content(json_object **out, struct reader *reader, int depth)
{
    if (!charge(reader, 0, tag_size(&reader->event), depth))
        return false;
    if (reader->event.type == YAML_SCALAR_EVENT)
        return charge(reader, 1, reader->event.data.scalar.length, depth) && read_scalar(out, reader);
    if (!charge(reader, 1, 0, depth + 1))
        return false;
    if (!reader->budget->containers)
        return reject_past(reader, "the file has more than", JSON_MOST_CONTAINERS, "maps and lists");
    reader->budget->containers--;
    if (reader->event.type == YAML_SEQUENCE_START_EVENT)
        return read_sequence(*out = json_object_new_array(), reader, depth);
    return read_mapping(*out = json_object_new_object(), reader, depth);
}

static void free_anchor(void *argument)
{
    struct anchor *anchor = argument;

    if (anchor)
        json_object_put(anchor->value);
    free(anchor);
}

static bool read_anchored(json_object **out, struct reader *reader, const char *anchor_name, int depth)
{
    char *name = mem_string(anchor_name);
    size_t nodes = reader->nodes, bytes = reader->bytes;
    int deepest = reader->deepest;

    free_anchor(map_put(&reader->anchors, name, mem_zeroed(sizeof(struct anchor))));
    reader->deepest = depth;
    bool complete = read_content(out, reader, depth);
    struct anchor *anchor = map_get(&reader->anchors, name);
    if (complete && !anchor->complete) /* else an inner anchor took the name */
        *anchor = (struct anchor){json_object_get(*out), reader->nodes - nodes, reader->bytes - bytes,
                                  reader->deepest - depth, true};
    if (deepest > reader->deepest)
        reader->deepest = deepest;
    free(name);
    return complete;
}

/* Reads the node that the current event starts. */
static bool read_node(json_object **out, struct reader *reader, int depth)
{
    const yaml_event_t *event = &reader->event;

    *out = NULL;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(out, reader, depth);
    const yaml_char_t *anchor = event->type == YAML_SCALAR_EVENT           ? event->data.scalar.anchor
                                : event->type == YAML_SEQUENCE_START_EVENT ? event->data.sequence_start.anchor
                                                                           : event->data.mapping_start.anchor;
    if (anchor ? read_anchored(out, reader, (const char *)anchor, depth) : read_content(out, reader, depth))
        return true;
    json_object_put(*out);
    *out = NULL;
    return false;
}

static bool read_document(json_object **out, struct reader *reader)
{
    do {
        if (!next_event(reader))
            return false;
    } while (reader->event.type == YAML_STREAM_START_EVENT || reader->event.type == YAML_DOCUMENT_START_EVENT);
    if (reader->event.type == YAML_STREAM_END_EVENT)
        return true;
    if (is_plain(&reader->event) && yaml_is_null((const char *)reader->event.data.scalar.value))
        reader->scalars = YAML_RESOLVED; /* so that a null document is empty in either mode */
    if (!read_node(out, reader, 0) || !next_event(reader))
        return false;
    /* kubectl ignores what follows `...`; any other trailing text is an error. */
    return !reader->event.data.document_end.implicit || next_event(reader);
}

bool yaml_parse_document(json_object **out, const char *text, size_t size, size_t first_line, enum yaml_scalars scalars,
                         struct yaml_budget *budget, struct failure *failure)
{
    struct reader reader = {
        .text = text, .first_line = first_line, .scalars = scalars, .budget = budget, .failure = failure};

    *out = NULL;
    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, size);
    yaml_parser_set_encoding(&reader.parser, YAML_UTF8_ENCODING);
    bool complete = read_document(out, &reader);
    if (!complete) {
        json_object_put(*out);
        *out = NULL;
    }
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    map_clear(&reader.anchors, free_anchor);
    return complete;
}
