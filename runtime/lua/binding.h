/*
 * What the bindings share. Any Lua call may raise, and a stopped task never resumes, so a C frame owns nothing:
 * memory belongs to a value on the Lua stack, and operations belong to the task.
 */
#pragma once

#include <lauxlib.h>

#include "deployer/task.h"

/* Each pushes the table of one primitive. */
void bind_backoff(lua_State *L);
void bind_git(lua_State *L);
void bind_hash(lua_State *L);
void bind_http(lua_State *L);
void bind_json(lua_State *L);
void bind_kube(lua_State *L);
void bind_log(lua_State *L);
void bind_memo(lua_State *L);
void bind_metrics(lua_State *L);
void bind_secret(lua_State *L);
void bind_time(lua_State *L);
void bind_yaml(lua_State *L);

/* Arguments. A field that is read stays on the stack, which keeps its text alive. A missing table has no fields. */

/* A string with no NUL in it. */
const char *check_text(lua_State *L, int index);
void check_optional_table(lua_State *L, int index);
/* Pushes the field, and returns its type; null counts as nil. */
int push_field(lua_State *L, int table, const char *name);
const char *optional_text(lua_State *L, int table, const char *name);
const char *required_text(lua_State *L, int table, const char *name);
double optional_number(lua_State *L, int table, const char *name, double fallback);
bool optional_flag(lua_State *L, int table, const char *name);
/* A list of dotted paths, owned by pushed scratch space; NULL if the field is missing. */
json_object *check_paths(lua_State *L, int table, const char *name);
/* A table's names and values in turn, in the order of the names and ended by NULL. Secrets are shown if `reveal`. */
const char **push_pairs(lua_State *L, int table, bool reveal);

/* Scratch space: a pushed value that frees its contents when the function returns or raises. */
struct scratch {
    struct buffer buffer;
    json_object *json;
    struct map map; /* its values are not freed */
    void *block;
};
struct scratch *push_scratch(lua_State *L);

/* Pushes nil and a Failure, and returns 2. */
int push_failure(lua_State *L, const struct failure *failure);
/* Whether a function's two results, from `index`, are nil and a Failure. */
bool is_failure(lua_State *L, int index);
/* A Failure's plain fields, to be pushed again with push_json in any VM. */
json_object *keep_failure(lua_State *L, int index);
void set_text(lua_State *L, const char *name, const char *text);

/* Values as JSON. Lists are marked by a metatable, and null is cjson.null. */

void push_json(lua_State *L, json_object *value);
void push_packed(lua_State *L, const struct packed *value);
void push_array(lua_State *L, size_t size);
/* Replaces the table on top of the stack with a copy, and so the tables that it holds, to that many levels. */
void copy_top(lua_State *L, int levels);
void mark_array(lua_State *L, int index);
bool is_array(lua_State *L, int index);
/* Raises on what JSON cannot hold. True if the text reveals a secret. */
bool encode_json(struct buffer *out, lua_State *L, int index);
/* Pushes scratch space that owns the result. */
json_object *to_json(lua_State *L, int index, bool *has_secret);

/* Secrets: opaque text. */

void push_secret(lua_State *L, const char *bytes, size_t size);
void push_text_or_secret(lua_State *L, const struct buffer *text, bool secret);
bool is_secret(lua_State *L, int index);
/* Of a string or a secret; NULL for other types. */
const char *to_bytes(lua_State *L, int index, size_t *size);
const char *check_bytes(lua_State *L, int index, size_t *size);
/* Like optional_text, for a field that may be a secret. It is remembered, because a server may echo it. */
const char *optional_secret(lua_State *L, int table, const char *name);

/* Forgets all that rt.memo holds in this VM. */
void memos_drop(lua_State *L);

int call_in_parallel(lua_State *L);
int secret_cached(lua_State *L);
int secret_keep(lua_State *L);
int secret_kept(lua_State *L);
int secret_public_key(lua_State *L);
int secret_unseal(lua_State *L);
