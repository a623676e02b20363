#include <math.h>
#include <string.h>

#include "binding.h"
#include "deployer/repo.h"

#define DEFAULT_TIMEOUT 30.0
#define LONGEST_TIMEOUT 600.0
#define LARGE_FILE MIB /* a larger one is read only when there is room, or many could lie waiting for their turn */

static void drop_query(void *query)
{
    repo_query_free(query);
}

static void push_entries(lua_State *L, const struct map *entries)
{
    lua_createtable(L, 0, (int)entries->count);
    MAP_EACH (entry, entries)
        set_text(L, entry->key, entry->value);
}

/* To the failure on top of the stack. */
static void add_submodule(lua_State *L, const struct repo_submodule *submodule)
{
    const char *rest = buffer_text(&submodule->rest);

    lua_createtable(L, 0, 3);
    set_text(L, "path", buffer_text(&submodule->path));
    set_text(L, "commit", submodule->commit);
    set_text(L, "rest", rest + strspn(rest, "/"));
    lua_setfield(L, -2, "submodule");
}

static int answered(lua_State *L, int status, lua_KContext context);

static int read_large_file(lua_State *L, int status, lua_KContext context)
{
    (void)status, (void)context;
    repo_query_go_on(task_held());
    return task_wait(L, answered);
}

static int answered(lua_State *L, int status, lua_KContext context)
{
    const struct repo_answer *answer = repo_answer(task_held());
    enum repo_verb verb = (enum repo_verb)lua_tointeger(L, lua_upvalueindex(1));

    (void)status, (void)context;
    if (failed(&answer->failure)) {
        push_failure(L, &answer->failure);
        if (answer->submodule.path.size)
            add_submodule(L, &answer->submodule);
        return task_let_go(2);
    }
    if (answer->put_off)
        return task_wait_for_room(L, answer->put_off, read_large_file);
    if (verb == REPO_READ) {
        lua_pushlstring(L, buffer_text(&answer->content), answer->content.size);
    } else if (verb != REPO_RESOLVE) {
        push_entries(L, verb == REPO_LIST ? &answer->entries : &answer->refs);
    } else {
        lua_createtable(L, 0, 2);
        set_text(L, "commit", answer->commit);
        set_text(L, "ref", answer->ref);
    }
    return task_let_go(1);
}

/* resolve(remote, revision, {fresh}?), read or list(remote, commit, path), and tags or branches(remote, {fresh}?) */
static int ask(lua_State *L)
{
    struct repo_question question = {.verb = (enum repo_verb)lua_tointeger(L, lua_upvalueindex(1))};

    luaL_checktype(L, 1, LUA_TTABLE);
    if (question.verb != REPO_TAGS && question.verb != REPO_BRANCHES)
        question.revision = check_text(L, 2);
    if (question.verb == REPO_READ || question.verb == REPO_LIST) {
        question.path = check_text(L, 3);
    } else {
        int options = question.revision ? 3 : 2;

        check_optional_table(L, options);
        question.fresh = optional_flag(L, options, "fresh");
    }
    question.remote = (struct repo_remote){
        .url = required_text(L, 1, "url"),
        .username = optional_secret(L, 1, "username"),
        .password = optional_secret(L, 1, "password"),
        .ca = optional_text(L, 1, "ca"),
        .proxy = optional_secret(L, 1, "proxy"),
        .timeout = fmin(optional_number(L, 1, "timeout", DEFAULT_TIMEOUT), LONGEST_TIMEOUT),
    };
    struct task *task = task_that_can_wait(L);
    question.largest_now = LARGE_FILE;
    question.asker = task_scope()->asker;
    task_hold(task, repo_ask(&question, task_wake, task), drop_query);
    return task_wait(L, answered);
}

void bind_git(lua_State *L)
{
    static const char *const names[] = {[REPO_RESOLVE] = "resolve",
                                        [REPO_READ] = "read",
                                        [REPO_LIST] = "list",
                                        [REPO_TAGS] = "tags",
                                        [REPO_BRANCHES] = "branches"};

    lua_newtable(L);
    for (size_t verb = 0; verb < COUNT_OF(names); verb++) {
        lua_pushinteger(L, (lua_Integer)verb);
        lua_pushcclosure(L, ask, 1);
        lua_setfield(L, -2, names[verb]);
    }
}
