#include "rehearsal.h"

#include <stdio.h>

#include "../lua/binding.h"
#include "../lua/sandbox.h"
#include "deployer/controllers.h"
#include "deployer/text.h"

static char last_line_run[LUA_IDSIZE + 16];
static const char uncalled_key;

static void add_files(lua_State *L, struct scripts *site, struct failure *failure)
{
    for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) {
        size_t size;
        const char *text = lua_tolstring(L, -1, &size);

        if (text && lua_type(L, -2) == LUA_TSTRING)
            scripts_add(site, lua_tostring(L, -2), text, size, failure);
    }
}

static void push_files(lua_State *L, const struct scripts *site)
{
    lua_newtable(L);
    MAP_EACH (entry, &site->files) {
        const struct script *script = entry->value;

        push_text_or_secret(L, &script->text, false);
        lua_setfield(L, -2, script->origin);
    }
}

/* (folder or files): checks the policy in a VM of its own, as the operator would, and then gives it a sandbox here. */
static int load_policy(lua_State *L)
{
    const struct scripts *bundled = lua_touserdata(L, lua_upvalueindex(1));
    struct scripts site = {0};
    struct failure failure = {0};

    if (lua_istable(L, 1)) {
        add_files(L, &site, &failure);
    } else {
        scripts_add_folder(&site, check_text(L, 1), &failure);
        if (!site.files.count && !failed(&failure)) /* more likely the wrong folder than a wish for no policy */
            fail(&failure, "Absent", "%s has no policy; a site.lua of `return {}` stands for none", check_text(L, 1));
    }
    struct vm *trial = failed(&failure) ? NULL : vm_new(vm_host(task_vm()), bundled, &site, NULL);
    if (trial && controllers_check(trial, &failure)) {
        lua_newtable(L);
        set_text(L, "version", vm_policy_version(trial));
        push_files(L, &site);
        lua_setfield(L, -2, "files");
        sandbox_push_require(L, bundled, &site);
        lua_setfield(L, -2, "require");
    }
    vm_release(trial);
    scripts_clear(&site);
    return failed(&failure) ? push_failure(L, &failure) : 1;
}

/* Helpers and the command itself decide nothing, so their lines do not count. */
static void note_line(lua_State *L, lua_Debug *where)
{
    lua_getinfo(L, "S", where);
    if (!text_starts_with(where->short_src, "lib/") && !text_starts_with(where->short_src, "commands/"))
        snprintf(last_line_run, sizeof last_line_run, "%s:%d", where->short_src, where->currentline);
}

static int last_line(lua_State *L)
{
    if (!lua_gethook(L)) /* the limit on processor time has a hook too, which must stay */
        lua_sethook(L, note_line, LUA_MASKLINE, 0);
    lua_pushstring(L, *last_line_run ? last_line_run : NULL);
    *last_line_run = '\0';
    return 1;
}

static void strike_call(lua_State *L, lua_Debug *where)
{
    lua_rawgetp(L, LUA_REGISTRYINDEX, &uncalled_key);
    lua_getinfo(L, "f", where);
    lua_pushnil(L);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

/* (functions): each that is called from now on is taken out of the table. An empty one costs nothing. */
static int strike_calls(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_pushvalue(L, 1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &uncalled_key);
    lua_pushnil(L);
    int mask = lua_next(L, 1) ? LUA_MASKCALL : 0;
    if (!lua_gethook(L) || lua_gethook(L) == strike_call)
        lua_sethook(L, strike_call, mask, 0);
    return 0;
}

/* (function): by name. */
static int upvalues(lua_State *L)
{
    const char *name;

    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_newtable(L);
    for (int i = 1; !lua_iscfunction(L, 1) && (name = lua_getupvalue(L, 1, i)); i++)
        lua_setfield(L, -2, name);
    return 1;
}

void rehearsal_extend_console(lua_State *L, const struct scripts *bundled, const struct kubeconfig_choice *choice)
{
    static const luaL_Reg functions[] = {{"last_line", last_line}, {"load_policy", load_policy},
                                         {"rest", task_rest},      {"strike_calls", strike_calls},
                                         {"upvalues", upvalues},   {NULL, NULL}};

    lua_pushlightuserdata(L, (void *)bundled);
    luaL_setfuncs(L, functions, 1);
    lua_newtable(L);
    set_text(L, "path", choice->path);
    set_text(L, "context", choice->context);
    set_text(L, "cluster", choice->cluster);
    set_text(L, "user", choice->user);
    lua_setfield(L, -2, "kubeconfig");
}
