#include "declaration.h"

#include <string.h>

#include "binding.h"
#include "deployer/log.h"
#include "deployer/text.h"

static int function_reference(lua_State *L, int table, const char *name, bool required)
{
    int type = push_field(L, table, name);

    if (type != LUA_TFUNCTION && (required || type != LUA_TNIL))
        luaL_error(L, "%s must be a function", name);
    return luaL_ref(L, LUA_REGISTRYINDEX);
}

static void read_wake(lua_State *L, struct declared_watch *watch, int table)
{
    if (push_field(L, table, "wake") == LUA_TFUNCTION) {
        lua_Debug shape;

        lua_pushvalue(L, -1);
        lua_getinfo(L, ">u", &shape);
        watch->takes_object = shape.isvararg || shape.nparams > 1;
        watch->wake = WAKE_BY_FUNCTION;
        watch->function = luaL_ref(L, LUA_REGISTRYINDEX);
        return;
    }
    const char *wake = lua_tostring(L, -1);
    watch->wake = text_equal(wake, "owner") ? WAKE_OWNER : text_equal(wake, "all") ? WAKE_ALL : WAKE_NONE;
    if (watch->wake == WAKE_NONE && !lua_isnil(L, -1))
        luaL_error(L, "wake must be \"owner\", \"all\" or a function");
}

/* A misspelt selector would have the controller act on everything. */
static void check_watch_keys(lua_State *L, int table)
{
    static const char *const keys[] = {"apiVersion",    "kind",          "namespace", "own_namespace", "name",
                                       "labelSelector", "fieldSelector", "keep",      "renew",         "optional",
                                       "wake",          "wake_while",    "index",     "index_keep"};
    const char *first = NULL; /* the first in sorted order, since Lua's order differs from run to run */

    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
        const char *key = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : luaL_typename(L, -2);
        size_t known = 0;

        while (known < COUNT_OF(keys) && !text_equal(key, keys[known]))
            known++;
        if (known == COUNT_OF(keys) && (!first || strcmp(key, first) < 0))
            first = key;
    }
    if (first)
        luaL_error(L, "a watch has no key %s", first);
}

/* Reads the table on top of the stack, and pops nothing: Lua 5.4.4 can corrupt its stack when a pop closes a value. */
static void read_watch(lua_State *L, struct declared_watch *watch, const char *scope)
{
    struct watch_spec *spec = &watch->spec;
    int table = lua_gettop(L);

    if (!lua_istable(L, table))
        luaL_error(L, "a watch must be a table with apiVersion and kind");
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    check_watch_keys(L, table);
    spec->api_version = mem_string(required_text(L, table, "apiVersion"));
    spec->kind = mem_string(required_text(L, table, "kind"));
    spec->namespace = mem_string(optional_flag(L, table, "own_namespace") ? vm_host(task_vm())->namespace
                                                                          : optional_text(L, table, "namespace"));
    spec->name = mem_string(optional_text(L, table, "name"));
    spec->label_selector = mem_string(optional_text(L, table, "labelSelector"));
    spec->field_selector = mem_string(optional_text(L, table, "fieldSelector"));
    spec->scope = spec->namespace || (spec->name && text_equal(spec->kind, "Namespace")) ? NULL : scope;
    spec->keep = json_object_get(check_paths(L, table, "keep"));
    spec->renew = optional_number(L, table, "renew", 0);
    spec->optional = optional_flag(L, table, "optional");
    int toggle = push_field(L, table, "wake_while");
    if (toggle != LUA_TNIL && toggle != LUA_TTABLE)
        luaL_error(L, "wake_while must be a table");
    watch->toggle = luaL_ref(L, LUA_REGISTRYINDEX);
    read_wake(L, watch, table);
    watch->index_keep = json_object_get(check_paths(L, table, "index_keep"));
    watch->index = function_reference(L, table, "index", watch->index_keep != NULL);
    if (watch->wake == WAKE_BY_FUNCTION || watch->index != LUA_REFNIL) {
        vm_push_primitives(L);
        watch->primitives = luaL_ref(L, LUA_REGISTRYINDEX);
    }
}

/* A query names only a kind and a term, so it could not choose between two indexes. */
static void check_one_index(lua_State *L, const struct declared_watch *watches, const struct declared_watch *last)
{
    for (const struct declared_watch *watch = watches; watch < last && last->index != LUA_REFNIL; watch++)
        if (watch->index != LUA_REFNIL && text_equal(watch->spec.kind, last->spec.kind) &&
            text_equal(watch->spec.api_version, last->spec.api_version))
            luaL_error(L, "two watches of %s have an index; one function can give the terms of both", last->spec.kind);
}

/* (declaration, the controller's table) */
static int read_controller(lua_State *L)
{
    struct declaration *declaration = lua_touserdata(L, 1);

    declaration->is_group = push_field(L, 2, "members") == LUA_TFUNCTION;
    lua_pop(L, 1);
    declaration->reconcile = function_reference(L, 2, "reconcile", !declaration->is_group);
    declaration->gone = function_reference(L, 2, "gone", false);
    declaration->cluster_wide = optional_flag(L, 2, "cluster_wide");
    declaration->scope = declaration->cluster_wide ? NULL : vm_host(declaration->vm)->namespaces;
    int type = push_field(L, 2, "watches");
    if (type != LUA_TNIL && (type != LUA_TTABLE || push_field(L, 3, "kind") != LUA_TNIL))
        return luaL_error(L, "watches must be a list of watches");
    declaration->watch_count = 1 + (type == LUA_TTABLE ? lua_rawlen(L, 3) : 0);
    declaration->watches = mem_zeroed(declaration->watch_count * sizeof *declaration->watches);
    for (size_t i = 0; i < declaration->watch_count; i++) {
        luaL_checkstack(L, 1, NULL);
        if (i == 0)
            push_field(L, 2, "watch");
        else
            lua_rawgeti(L, 3, (lua_Integer)i);
        read_watch(L, &declaration->watches[i], declaration->scope);
        check_one_index(L, declaration->watches, &declaration->watches[i]);
    }
    declaration->watches[0].wake = WAKE_ITSELF;
    return 0;
}

/* Pushes "file:line: " of the controller's reconcile function, the one part of it whose line is known. */
static void push_location(lua_State *L, int controller)
{
    lua_Debug location;

    if (push_field(L, controller, "reconcile") == LUA_TFUNCTION && lua_getinfo(L, ">S", &location))
        lua_pushfstring(L, "%s:%d: ", location.short_src, location.linedefined);
    else
        lua_pushliteral(L, "site.lua:1: ");
}

static void check_unique(lua_State *L, const struct list *declarations, const char *name, const char *location)
{
    LIST_EACH (link, declarations)
        if (text_equal(((struct declaration *)link->owner)->name, name))
            luaL_error(L, "%sthere are two controllers named %s", location, name);
}

struct reading {
    struct list *declarations;
    const struct map *open;
    const struct declaration *group; /* whose members are being read */
};

/* (reading, a list of controllers) */
static int read_list(lua_State *L)
{
    struct reading *reading = lua_touserdata(L, 1);
    struct list *declarations = reading->declarations;

    for (lua_Integer i = 1; lua_rawgeti(L, 2, i) != LUA_TNIL; i++, lua_settop(L, 2)) {
        push_location(L, 3);
        const char *location = lua_tostring(L, -1),
                   *name = push_field(L, 3, "name") == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
        if (!name)
            return luaL_error(L, "%sa controller must be a table with a name", location);
        check_unique(L, declarations, name, location);

        struct declaration *declaration = mem_zeroed(sizeof *declaration);
        *declaration =
            (struct declaration){.vm = vm_retain(task_vm()), .name = mem_string(name), .group = reading->group};
        list_append(declarations, &declaration->link, declaration);
        lua_pushcfunction(L, read_controller);
        lua_pushlightuserdata(L, declaration);
        lua_pushvalue(L, 3);
        if (lua_pcall(L, 2, 0, 0) != LUA_OK)
            return luaL_error(L, "%scontroller %s: %s", location, name, lua_tostring(L, -1));
        if (!(declaration->has_members = declaration->is_group && (!reading->open || map_get(reading->open, name))))
            continue;
        struct reading members = {declarations, reading->open, declaration};
        lua_pushcfunction(L, read_list);
        lua_pushlightuserdata(L, &members);
        push_field(L, 3, "members");
        lua_call(L, 0, 1);
        if (!is_array(L, -1))
            return luaL_error(L, "%scontroller %s: members must return a list of controllers", location, name);
        lua_call(L, 2, 0);
    }
    return 0;
}

static int read_main(lua_State *L)
{
    vm_push_module(L, SITE_FILES_MODULE);
    lua_pop(L, 1);
    vm_push_module(L, "main");
    vm_load_site_modules(L);
    if (!is_array(L, 2))
        return luaL_error(L, "main.lua:1: it must return a list of controllers");
    return read_list(L);
}

bool declarations_read(struct list *declarations, struct vm *vm, const struct map *open, struct failure *failure)
{
    if (task_run(vm, &(struct task_scope){0}, read_main, &(struct reading){declarations, open, NULL}, failure))
        return true;
    LIST_EACH (link, declarations)
        declaration_free(link->owner);
    return false;
}

static bool is_meant(const struct declaration *declaration, const char *word)
{
    return text_equal(word, "*") || text_equal(word, declaration->name) ||
           (declaration->cluster_wide && text_equal(word, "cluster-wide")) ||
           (declaration->group && is_meant(declaration->group, word));
}

/* The last word that means a controller decides. A choice that starts by leaving some out starts from all. */
void declarations_select(struct list *declarations, const char *choice)
{
    char *words = mem_string(choice), *rest = words;

    LIST_EACH (link, declarations)
        ((struct declaration *)link->owner)->chosen = !choice || *choice == '-';
    for (const char *word; rest && (word = strtok_r(rest, ", ", &rest));) {
        bool is_known = false;

        LIST_EACH (link, declarations) {
            struct declaration *declaration = link->owner;

            if (is_meant(declaration, word + (*word == '-'))) {
                declaration->chosen = *word != '-';
                is_known = true;
            }
        }
        if (!is_known) /* not fatal, since a site's policy may yet bring it */
            LOG(LOG_ERROR, "--controllers names a controller that the policy does not have", "name", word);
    }
    free(words);
    LIST_EACH (link, declarations)
        if (!((struct declaration *)link->owner)->chosen)
            declaration_free(link->owner);
}

/* A VM may outlive its declarations, as the mock kit's does. */
static void forget(const struct declaration *declaration, int reference)
{
    if (reference > 0)
        luaL_unref(vm_state(declaration->vm), LUA_REGISTRYINDEX, reference);
}

void declaration_free(struct declaration *declaration)
{
    forget(declaration, declaration->reconcile);
    forget(declaration, declaration->gone);
    for (size_t i = 0; i < declaration->watch_count; i++) {
        struct watch_spec *spec = &declaration->watches[i].spec;
        const char *strings[] = {spec->api_version, spec->kind,           spec->namespace,
                                 spec->name,        spec->label_selector, spec->field_selector};

        for (size_t j = 0; j < COUNT_OF(strings); j++)
            free((char *)strings[j]);
        json_object_put(spec->keep);
        json_object_put(declaration->watches[i].index_keep);
        forget(declaration, declaration->watches[i].index);
        forget(declaration, declaration->watches[i].toggle);
        forget(declaration, declaration->watches[i].function);
        forget(declaration, declaration->watches[i].primitives);
    }
    list_remove(&declaration->link);
    vm_release(declaration->vm);
    free(declaration->watches);
    free(declaration->name);
    free(declaration);
}
