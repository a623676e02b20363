#include "sandbox.h"

#include <lualib.h>
#include <string.h>
#include <sys/stat.h>

#include "binding.h"
#include "chunks.h"
#include "deployer/file.h"
#include "deployer/log.h"
#include "deployer/text.h"

#define BUNDLED_PREFIX "bundled."
#define UTF8_BOM "\xEF\xBB\xBF"

int luaopen_cjson(lua_State *L);

/* The upvalues of the functions that load code. */
enum { ENVIRONMENT = 1, BUNDLED, SITE, LOADED, LOADER_UPVALUES = LOADED };

static int refuse_write(lua_State *L)
{
    return luaL_error(L, "cannot set %s%s; declare it with `local`", lua_tostring(L, lua_upvalueindex(1)),
                      luaL_tolstring(L, 2, NULL));
}

static int refuse_read(lua_State *L)
{
    return luaL_error(L, "%s is not defined; policy reaches the outside through rt", luaL_tolstring(L, 2, NULL));
}

/* Replaces the table on top of the stack with a view of it that cannot be written. */
static void seal(lua_State *L, const char *prefix)
{
    lua_newtable(L);
    lua_createtable(L, 0, 3);
    lua_rotate(L, -3, -1);
    lua_setfield(L, -2, "__index");
    lua_pushstring(L, prefix);
    lua_pushcclosure(L, refuse_write, 1);
    lua_setfield(L, -2, "__newindex");
    lua_pushboolean(L, false);
    lua_setfield(L, -2, "__metatable");
    lua_setmetatable(L, -2);
}

/* A finalizer runs with hooks off, where nothing could stop a loop. */
static int safe_setmetatable(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_argexpected(L, lua_isnil(L, 2) || lua_istable(L, 2), 2, "nil or table");
    lua_settop(L, 2);
    if (luaL_getmetafield(L, 1, "__metatable") != LUA_TNIL)
        return luaL_error(L, "cannot change a protected metatable");
    lua_pushliteral(L, "__gc");
    if (lua_istable(L, 2) && lua_rawget(L, 2) != LUA_TNIL)
        return luaL_error(L, "policy cannot use __gc");
    lua_settop(L, 2);
    lua_setmetatable(L, 1);
    return 1;
}

static int safe_getmetatable(lua_State *L)
{
    if (!lua_istable(L, 1) || !lua_getmetatable(L, 1))
        lua_pushnil(L);
    else
        luaL_getmetafield(L, 1, "__metatable");
    return 1;
}

static int xpcall_handled(lua_State *L, int status, lua_KContext context)
{
    (void)status, (void)context;
    lua_pushboolean(L, false);
    lua_insert(L, -2);
    return 2;
}

static int xpcall_returned(lua_State *L, int status, lua_KContext context)
{
    (void)context;
    if (status != LUA_OK && status != LUA_YIELD) {
        lua_callk(L, 1, 1, 0, xpcall_handled);
        return xpcall_handled(L, LUA_OK, 0);
    }
    lua_pushboolean(L, true);
    lua_replace(L, 1);
    return lua_gettop(L);
}

/* The handler runs after the stack has unwound: Lua's own would run it with hooks off. */
static int safe_xpcall(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TFUNCTION);
    lua_pushvalue(L, 1);
    lua_copy(L, 2, 1);
    lua_replace(L, 2);
    return xpcall_returned(L, lua_pcallk(L, lua_gettop(L) - 2, LUA_MULTRET, 0, 0, xpcall_returned), 0);
}

static int print_to_log(lua_State *L)
{
    int count = lua_gettop(L);

    luaL_checkstack(L, 2 * count + 1, NULL);
    for (int i = 1; i <= count; i++) {
        lua_pushstring(L, i > 1 ? " " : "");
        luaL_tolstring(L, i, NULL);
    }
    lua_concat(L, 2 * count);
    const struct task_scope *scope = task_scope();
    LOG(LOG_INFO, lua_tostring(L, -1), "controller", scope->controller, "object", scope->key);
    return 0;
}

/* Pushes the compiled text or the error. Only source text loads: bytecode can crash the VM. */
static bool compile(lua_State *L, int text_index, const char *chunk_name, int environment)
{
    size_t size;
    const char *text = lua_tolstring(L, text_index, &size);
    size_t skipped = text_starts_with(text, UTF8_BOM) ? strlen(UTF8_BOM) : 0;

    if (luaL_loadbufferx(L, text + skipped, size - skipped, chunk_name, "t") != LUA_OK)
        return false;
    lua_pushvalue(L, environment);
    lua_setupvalue(L, -2, 1);
    return true;
}

static int safe_load(lua_State *L)
{
    luaL_checkstring(L, 1);
    if (compile(L, 1, luaL_optstring(L, 2, "=(load)"), lua_isnoneornil(L, 4) ? lua_upvalueindex(ENVIRONMENT) : 4))
        return 1;
    lua_pushnil(L);
    lua_insert(L, -2);
    return 2;
}

/* Pushes a file's {chunk name, text or path, is read} and marks it as read, or pushes nothing. A site's file wins,
 * unless the name asks for the bundled one. */
static bool push_file(lua_State *L, const char *name, const char *const *endings)
{
    bool bundled = text_starts_with(name, BUNDLED_PREFIX);

    for (int set = bundled ? BUNDLED : SITE; set >= BUNDLED; set--) {
        for (const char *const *ending = endings; *ending; ending++) {
            lua_pushfstring(L, "%s%s", name + (bundled ? strlen(BUNDLED_PREFIX) : 0), *ending);
            if (lua_rawget(L, lua_upvalueindex(set)) == LUA_TTABLE) {
                lua_pushboolean(L, true);
                lua_rawseti(L, -2, 3);
                return true;
            }
            lua_pop(L, 1);
        }
    }
    return false;
}

/* (script): a file that has changed may be of another version than those that are loaded. */
static int read_text(lua_State *L)
{
    struct buffer *text = &push_scratch(L)->buffer;
    const struct script *script = lua_touserdata(L, 1);
    struct failure failure = {0};
    struct stat status;

    if (stat(script->path, &status) == 0 && status.st_mtime != script->changed_at)
        return luaL_error(L, "%s has changed since this program started; start it again", script->path);
    if (!file_read(text, script->path, &failure))
        return luaL_error(L, "%s", failure.message);
    lua_pushlstring(L, buffer_text(text), text->size);
    return 1;
}

static void push_text_of(lua_State *L, int file)
{
    if (lua_rawgeti(L, file, 2) == LUA_TLIGHTUSERDATA) {
        lua_pushcfunction(L, read_text);
        lua_insert(L, -2);
        lua_call(L, 1, 1);
    }
}

static int require_module(lua_State *L)
{
    const char *name = check_text(L, 1);

    lua_settop(L, 1);
    int state = lua_getfield(L, lua_upvalueindex(LOADED), name);
    if (state == LUA_TLIGHTUSERDATA)
        return luaL_error(L, "module %s requires itself; the original is \"" BUNDLED_PREFIX "%s\"", name, name);
    if (state != LUA_TNIL)
        return 1;
    if (!push_file(L, name, (const char *[]){".lua", ".init.lua", NULL}))
        return luaL_error(L, "there is no module %s", name);
    lua_rawgeti(L, 3, 1);
    bool loaded = chunks_push(L, 3, lua_upvalueindex(ENVIRONMENT));
    if (!loaded) {
        push_text_of(L, 3);
        loaded = compile(L, 5, lua_tostring(L, 4), lua_upvalueindex(ENVIRONMENT)) && chunks_keep(L, 3);
    }
    lua_pushlightuserdata(L, NULL); /* marks it as loading */
    lua_setfield(L, lua_upvalueindex(LOADED), name);
    loaded = loaded && lua_pcall(L, 0, 1, 0) == LUA_OK;
    chunks_release(L, 3);
    /* An error with no file and line, such as a lack of memory, is put down to the file. */
    const char *error = !loaded && lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "";
    if (!loaded && !strstr(error, ".lua:") && !strstr(error, ".yaml:"))
        lua_pushfstring(L, "%s:1: %s", lua_tostring(L, 4) + 1,
                        lua_isstring(L, -1) ? lua_tostring(L, -1) : "an error that is not text was raised");
    if (loaded && !lua_toboolean(L, -1))
        lua_pushboolean(L, true);
    lua_pushvalue(L, loaded ? -1 : 2); /* a failed module can be tried again */
    lua_setfield(L, lua_upvalueindex(LOADED), name);
    return loaded ? 1 : lua_error(L);
}

static int read_asset(lua_State *L)
{
    const char *path = check_text(L, 1);

    if (!push_file(L, luaL_gsub(L, path, "/", "."), (const char *[]){"", NULL}))
        return luaL_error(L, "there is no file %s", path);
    push_text_of(L, lua_gettop(L));
    return 1;
}

/* A plain chunk counts as loaded, so that it is not run along with the site's modules. */
static int read_script(lua_State *L)
{
    const char *name = luaL_gsub(L, check_text(L, 1), "/", "."), *ending = strrchr(name, '.');

    if (!text_equal(ending, ".lua") || !push_file(L, name, (const char *[]){"", NULL}))
        return luaL_error(L, "there is no script %s", lua_tostring(L, 1));
    lua_pushlstring(L, name, (size_t)(ending - name));
    lua_pushboolean(L, true);
    lua_rawset(L, lua_upvalueindex(LOADED));
    push_text_of(L, lua_gettop(L));
    lua_rawgeti(L, -2, 1);
    return 2;
}

/* Every file's dotted name, and whose it is. */
static int list_assets(lua_State *L)
{
    lua_settop(L, 0);
    lua_newtable(L);
    for (int set = BUNDLED; set <= SITE; set++) {
        for (lua_pushnil(L); lua_next(L, lua_upvalueindex(set)); lua_pop(L, 1)) {
            lua_pushstring(L, set == SITE ? "site" : "bundled");
            lua_setfield(L, 1, lua_tostring(L, -3));
        }
    }
    return 1;
}

/* Paths by dotted name: of the bundled files, of the site's, or of the site's that nothing has read yet. */
static int list_files(lua_State *L)
{
    enum { ALL_BUNDLED, ALL_SITE, UNREAD };
    int which = luaL_checkoption(L, 1, NULL, (const char *[]){"bundled", "site", "unread", NULL});
    int set = which == ALL_BUNDLED ? BUNDLED : SITE;

    lua_settop(L, 0);
    lua_newtable(L);
    for (lua_pushnil(L); lua_next(L, lua_upvalueindex(set)); lua_settop(L, 2)) {
        lua_rawgeti(L, 3, 1);
        if (which == UNREAD && lua_rawgeti(L, 3, 3) != LUA_TNIL)
            continue;
        lua_pushstring(L, lua_tostring(L, 4) + strlen("@"));
        lua_setfield(L, 1, lua_tostring(L, 2));
    }
    return 1;
}

/* The names of the modules directly inside a folder, bundled or the site's, in order. */
static int list_modules(lua_State *L)
{
    const char *prefix = lua_pushfstring(L, "%s.", check_text(L, 1));
    struct scratch *names = push_scratch(L);

    for (int set = BUNDLED; set <= SITE; set++) {
        for (lua_pushnil(L); lua_next(L, lua_upvalueindex(set)); lua_pop(L, 1)) {
            if (!text_starts_with(lua_tostring(L, -2), prefix))
                continue;
            const char *rest = lua_tostring(L, -2) + strlen(prefix), *ending = rest + strcspn(rest, ".");
            char *name = mem_copy(rest, (size_t)(ending - rest));
            if ((text_equal(ending, ".lua") && !text_equal(name, "init")) || text_equal(ending, ".init.lua"))
                map_put(&names->map, name, names);
            free(name);
        }
    }
    struct map_entry **sorted = names->block = map_sorted(&names->map);
    push_array(L, names->map.count);
    for (size_t i = 0; i < names->map.count; i++) {
        lua_pushstring(L, sorted[i]->key);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

static int defined_at(lua_State *L)
{
    lua_Debug where;

    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_settop(L, 1);
    lua_getinfo(L, ">S", &where);
    if (*where.source != '@')
        return 0;
    lua_pushstring(L, where.source + 1);
    lua_pushinteger(L, where.linedefined);
    lua_pushinteger(L, where.lastlinedefined);
    return 3;
}

static void push_files(lua_State *L, const struct scripts *scripts)
{
    lua_newtable(L);
    MAP_EACH (entry, &scripts->files) {
        struct script *script = entry->value;

        lua_createtable(L, 3, 0);
        lua_pushfstring(L, "@%s", script->origin);
        lua_rawseti(L, -2, 1);
        if (script->path)
            lua_pushlightuserdata(L, script);
        else
            lua_pushlstring(L, buffer_text(&script->text), script->text.size);
        lua_rawseti(L, -2, 2);
        lua_setfield(L, -2, entry->key);
    }
}

static const luaL_Reg LIBRARIES[] = {
    {"math", luaopen_math}, {"string", luaopen_string}, {"table", luaopen_table}, {"utf8", luaopen_utf8}};

void sandbox_prepare(lua_State *L)
{
    luaL_requiref(L, LUA_GNAME, luaopen_base, false);
    luaL_requiref(L, "table", luaopen_table, false);
    luaL_requiref(L, "string", luaopen_string, false);
    lua_pushnil(L);
    lua_setfield(L, -2, "dump");
    lua_pop(L, 3);
    sandbox_bound_libraries(L);
}

static void push_globals(lua_State *L)
{
    static const char *const unchanged[] = {"_VERSION", "assert", "error",  "ipairs", "next", "pairs",    "pcall",
                                            "rawequal", "rawget", "rawlen", "select", "type", "tonumber", "tostring"};
    static const luaL_Reg replaced[] = {{"defined_at", defined_at}, {"getmetatable", safe_getmetatable},
                                        {"print", print_to_log},    {"setmetatable", safe_setmetatable},
                                        {"xpcall", safe_xpcall},    {NULL, NULL}};

    luaL_newlib(L, replaced);
    for (size_t i = 0; i < COUNT_OF(unchanged); i++) {
        lua_getglobal(L, unchanged[i]);
        lua_setfield(L, -2, unchanged[i]);
    }
    for (size_t i = 0; i < COUNT_OF(LIBRARIES); i++) {
        const char *prefix = lua_pushfstring(L, "%s.", LIBRARIES[i].name);

        luaL_requiref(L, LIBRARIES[i].name, LIBRARIES[i].func, false);
        seal(L, prefix);
        lua_setfield(L, -3, LIBRARIES[i].name);
        lua_pop(L, 1);
    }
}

void sandbox_push_module_names(lua_State *L, const struct scripts *scripts)
{
    struct map_entry **sorted = map_sorted(&scripts->files);
    lua_Integer count = 0;

    lua_newtable(L);
    for (size_t i = 0; i < scripts->files.count; i++) {
        const char *name = sorted[i]->key, *ending = strrchr(name, '.');
        size_t size = ending ? (size_t)(ending - name) : 0;

        if (!text_equal(ending, ".lua"))
            continue;
        if (size > strlen(".init") && text_equal(ending - strlen(".init"), ".init.lua"))
            size -= strlen(".init");
        lua_pushlstring(L, name, size);
        lua_rawseti(L, -2, ++count);
    }
    free(sorted);
}

/* Without its settings, which could lift the limit on depth, and its encoder, which has no limit on memory. */
static void push_cjson(lua_State *L)
{
    lua_newtable(L);
    lua_pushcfunction(L, luaopen_cjson);
    lua_call(L, 0, 1);
    lua_getfield(L, -1, "null");
    lua_setfield(L, -3, "null");
    lua_getfield(L, -1, "decode");
    lua_setfield(L, -3, "decode");
    bind_json(L);
    lua_getfield(L, -1, "encode");
    lua_setfield(L, -4, "encode");
    lua_pop(L, 2);
}

void sandbox_push_require(lua_State *L, const struct scripts *bundled, const struct scripts *site)
{
    static const luaL_Reg loaders[] = {
        {"asset", read_asset},        {"assets", list_assets},     {"load", safe_load},     {"modules", list_modules},
        {"policy_files", list_files}, {"require", require_module}, {"script", read_script}, {NULL, NULL}};

    push_globals(L);
    lua_pushvalue(L, -1);
    seal(L, "the global ");
    push_files(L, bundled);
    push_files(L, site);
    lua_newtable(L);
    push_cjson(L);
    lua_setfield(L, -2, "cjson");
    bind_yaml(L); /* for a module that reads a file as it loads, before there is an rt */
    lua_setfield(L, -2, "yaml");
    luaL_setfuncs(L, loaders, LOADER_UPVALUES);

    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, refuse_read);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
    lua_getfield(L, -1, "require");
    lua_remove(L, -2);
}
