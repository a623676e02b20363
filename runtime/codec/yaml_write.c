#include <ctype.h>
#include <string.h>
#include <yaml.h>

#include "deployer/text.h"
#include "deployer/yaml.h"

static int add_output(void *out, unsigned char *bytes, size_t size)
{
    return buffer_add(out, bytes, size);
}

static void emit_scalar(yaml_emitter_t *emitter, const char *text, size_t size, yaml_scalar_style_t style)
{
    yaml_event_t event;

    if (yaml_scalar_event_initialize(&event, NULL, NULL, (yaml_char_t *)text, (int)size, 1, 1, style))
        yaml_emitter_emit(emitter, &event);
}

static void emit_string(yaml_emitter_t *emitter, const char *text, size_t size)
{
    json_object *resolved;
    /* Other YAML readers take more that starts with a digit, such as 1:30 or a date, for something else. */
    bool reads_as_text = yaml_resolve_plain(&resolved, text) && json_object_is_type(resolved, json_type_string) &&
                         !isdigit((unsigned char)*text) && !text_equal(text, "<<") && !text_equal(text, "=");

    json_object_put(resolved);
    if (memchr(text, '\n', size))
        emit_scalar(emitter, text, size, YAML_LITERAL_SCALAR_STYLE);
    else
        emit_scalar(emitter, text, size, reads_as_text ? YAML_ANY_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE);
}

static void emit_value(yaml_emitter_t *emitter, json_object *value)
{
    yaml_event_t event;

    if (json_object_is_type(value, json_type_object)) {
        yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE);
        yaml_emitter_emit(emitter, &event);
        json_object_object_foreach (value, key, member) {
            emit_string(emitter, key, strlen(key));
            emit_value(emitter, member);
        }
        yaml_mapping_end_event_initialize(&event);
        yaml_emitter_emit(emitter, &event);
    } else if (json_object_is_type(value, json_type_array)) {
        yaml_sequence_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_SEQUENCE_STYLE);
        yaml_emitter_emit(emitter, &event);
        for (size_t i = 0; i < json_length(value); i++)
            emit_value(emitter, json_object_array_get_idx(value, i));
        yaml_sequence_end_event_initialize(&event);
        yaml_emitter_emit(emitter, &event);
    } else if (json_object_is_type(value, json_type_string)) {
        emit_string(emitter, json_object_get_string(value), (size_t)json_object_get_string_len(value));
    } else {
        const char *text = json_text(value);

        emit_scalar(emitter, text, strlen(text), YAML_PLAIN_SCALAR_STYLE);
    }
}

void yaml_write(struct buffer *out, json_object *value)
{
    yaml_emitter_t emitter;
    yaml_event_t event;

    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output(&emitter, add_output, out);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING);
    yaml_emitter_emit(&emitter, &event);
    yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1);
    yaml_emitter_emit(&emitter, &event);
    emit_value(&emitter, value);
    yaml_document_end_event_initialize(&event, 1);
    yaml_emitter_emit(&emitter, &event);
    yaml_emitter_flush(&emitter);
    yaml_emitter_delete(&emitter);
}
