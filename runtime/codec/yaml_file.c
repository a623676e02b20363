/* A file becomes documents as in kubectl: decoded, then read as JSON values or split at `---` lines. */
#include <string.h>

#include "deployer/text.h"
#include "yaml_document.h"

#define LARGEST_FILE (16 * MIB)
#define MOST_DOCUMENTS 10000
#define MOST_PARTS 100000   /* each takes a parser of its own, even if it is empty */
#define MOST_DIRECTIVES 100 /* libyaml compares each with all the others */
#define UTF8_BOM "\xEF\xBB\xBF"

/* The unit at `at`, in the order that the byte order mark gives, or -1 if the file ends first. */
static long utf16_unit(const char *bytes, size_t size, size_t at)
{
    bool low_first = bytes[0] == '\xFF';

    return at + 1 < size ? (unsigned char)bytes[at + low_first] << 8 | (unsigned char)bytes[at + !low_first] : -1;
}

/* Not with iconv, which loads modules from a path that differs between systems. */
static bool decode_utf16(struct buffer *out, const char *bytes, size_t size, struct failure *failure)
{
    for (size_t at = 2; at < size; at += 2) {
        long code = utf16_unit(bytes, size, at);

        if (text_is_surrogate(code))
            code = text_join_surrogates(code, utf16_unit(bytes, size, at += 2));
        if (code < 0)
            return fail(failure, "Invalid", "the file starts as UTF-16 but is not; save it as UTF-8");
        text_add_character(out, code);
    }
    return true;
}

static bool decode(struct buffer *out, const char *bytes, size_t size, struct failure *failure)
{
    if (size >= 2 && (memcmp(bytes, "\xFF\xFE", 2) == 0 || memcmp(bytes, "\xFE\xFF", 2) == 0))
        return decode_utf16(out, bytes, size, failure);
    size_t skipped = size >= 3 && memcmp(bytes, UTF8_BOM, 3) == 0 ? 3 : 0;
    text_add_utf8(out, bytes + skipped, size - skipped);
    return true;
}

static bool add_document(json_object *documents, json_object *document, struct failure *failure)
{
    if (document)
        json_object_array_add(documents, document);
    return json_length(documents) <= MOST_DOCUMENTS ||
           fail(failure, "TooLarge", "the file has more than %d documents", MOST_DOCUMENTS);
}

/* A copy whose scalars are strings. A fraction keeps the text that it was read from. */
static json_object *as_typed(json_object *value)
{
    json_object *copy;

    if (json_object_is_type(value, json_type_object)) {
        copy = json_object_new_object();
        json_object_object_foreach (value, key, member)
            json_object_object_add(copy, key, as_typed(member));
    } else if (json_object_is_type(value, json_type_array)) {
        copy = json_object_new_array();
        for (size_t i = 0; i < json_length(value); i++)
            json_object_array_add(copy, as_typed(json_object_array_get_idx(value, i)));
    } else {
        copy = json_object_is_type(value, json_type_string) ? json_object_get(value)
                                                            : json_object_new_string(json_text(value));
    }
    return copy;
}

/* Whether JSON is sure to be within the limit on values. If not, the YAML reader counts them exactly. */
static bool is_small_json(const char *text, size_t size)
{
    struct failure ignored;

    return text[strspn(text, " \t\r\n")] == '{' && json_fits(text, size, YAML_MOST_NODES, &ignored);
}

static json_object *read_json_stream(const char *text, size_t size, enum yaml_scalars scalars)
{
    json_object *documents = json_object_new_array(), *value;
    struct failure ignored; /* the YAML reader has its turn, and names the fault */

    for (size_t at = 0, used = 0; at < size; at += used) {
        bool parsed = json_parse_first(&value, &used, text + at, size - at, &ignored);

        if (value && scalars == YAML_AS_TYPED) {
            json_object *resolved = value;

            value = as_typed(resolved);
            json_object_put(resolved);
        }
        if (!parsed || !add_document(documents, value, &ignored)) {
            json_object_put(documents);
            return NULL;
        }
    }
    return documents;
}

static const char *next_line(const char *line, const char *end)
{
    const char *newline = memchr(line, '\n', (size_t)(end - line));

    return newline ? newline + 1 : end;
}

/* A document goes up to the next `---`, but for the one that ends its own `%` directives. */
static const char *document_end(const char *start, const char *end, size_t *line_number)
{
    bool in_directives = false, in_content = false;
    const char *line = start;

    for (; line < end; line = next_line(line, end), ++*line_number) {
        if (text_starts_with(line, "---") && !in_directives)
            break;
        in_content |= !strchr("%#\r\n", *line);
        in_directives = !in_content && (in_directives || *line == '%');
    }
    return line;
}

/* Lines that start with %TAG, after any of YAML's line breaks: the last bytes of U+0085, U+2028 and U+2029 count too.
 */
static size_t count_directives(const char *text, const char *end)
{
    size_t count = 0;

    for (const char *at = text; (at = memmem(at, (size_t)(end - at), "%TAG", 4)); at++)
        count += at == text || strchr("\n\r\x85\xA8\xA9", at[-1]);
    return count;
}

static bool read_documents(json_object *documents, const char *text, size_t size, enum yaml_scalars scalars,
                           struct failure *failure)
{
    struct yaml_budget budget = {YAML_MOST_NODES, YAML_MOST_EXPANDED, JSON_MOST_CONTAINERS};
    const char *end = text + size;

    if (count_directives(text, end) > MOST_DIRECTIVES)
        return fail(failure, "Invalid", "the file has more than %d %%TAG directives", MOST_DIRECTIVES);
    for (size_t line = 1, parts = 0; text < end; line++) {
        if (++parts > MOST_PARTS)
            return fail(failure, "TooLarge", "the file has more than %d documents, with the empty ones", MOST_PARTS);
        size_t first_line = line;
        const char *separator = document_end(text, end, &line);
        json_object *document = NULL;

        if (separator > text &&
            !yaml_parse_document(&document, text, (size_t)(separator - text), first_line, scalars, &budget, failure))
            return false;
        if (!add_document(documents, document, failure))
            return false;
        if (separator < end && !strchr("#\n", separator[3 + strspn(separator + 3, " \t\r")]))
            return fail(failure, "Invalid", "line %zu: only a comment may follow ---", line);
        text = next_line(separator, end);
    }
    return true;
}

json_object *yaml_parse(const char *bytes, size_t size, enum yaml_scalars scalars, struct failure *failure)
{
    struct buffer decoded = {0};
    json_object *documents = NULL;

    if (size > LARGEST_FILE) {
        fail(failure, "TooLarge", "the file is larger than %zu bytes", LARGEST_FILE);
    } else if (decode(&decoded, bytes, size, failure)) {
        const char *text = buffer_text(&decoded);

        if (is_small_json(text, decoded.size))
            documents = read_json_stream(text, decoded.size, scalars);
        if (!documents && !read_documents(documents = json_object_new_array(), text, decoded.size, scalars, failure)) {
            json_object_put(documents);
            documents = NULL;
        }
    }
    buffer_clear(&decoded);
    return documents;
}
