/* rt.secret.keep and rt.secret.kept: texts that outlive a reload, and never the process. */
#include <openssl/crypto.h>
#include <string.h>

#include "binding.h"
#include "deployer/loop.h"

#define ROOM (64 * MIB)
#define SWEEP_SECONDS 10.0

struct kept {
    double expires_at;
    bool is_secret;
    size_t size;
    char bytes[];
};

static struct map texts;
static size_t used;

static size_t cost(const char *key, size_t size)
{
    return sizeof(struct map_entry) + strlen(key) + sizeof(struct kept) + size;
}

static void forget(const char *key)
{
    struct kept *kept = map_get(&texts, key);

    if (!kept)
        return;
    used -= cost(key, kept->size);
    OPENSSL_cleanse(kept->bytes, kept->size);
    free(map_remove(&texts, key));
}

static void forget_expired(bool needs_room)
{
    static double swept_at;
    double now = clock_steady();

    if (!needs_room && now < swept_at + SWEEP_SECONDS)
        return;
    swept_at = now;
    MAP_EACH (entry, &texts)
        if (((struct kept *)entry->value)->expires_at <= now)
            forget(entry->key);
}

/* (key, text?, seconds) */
int secret_keep(lua_State *L)
{
    size_t size = 0;
    const char *key = check_text(L, 1), *bytes = lua_isnil(L, 2) ? NULL : check_bytes(L, 2, &size);
    double seconds = luaL_checknumber(L, 3);
    struct failure failure;

    forget(key);
    forget_expired(used + cost(key, size) > ROOM);
    if (bytes && used + cost(key, size) > ROOM) {
        fail_retryable(&failure, "TooLarge", "what policy keeps over reloads would take more than %zu MiB", ROOM / MIB);
        return push_failure(L, &failure);
    }
    if (bytes) {
        struct kept *kept = mem_zeroed(sizeof *kept + size);

        *kept = (struct kept){clock_steady() + seconds, is_secret(L, 2), size};
        memcpy(kept->bytes, bytes, size);
        map_put(&texts, key, kept);
        used += cost(key, size);
    }
    lua_pushboolean(L, true);
    return 1;
}

/* (key) */
int secret_kept(lua_State *L)
{
    const char *key = check_text(L, 1);

    forget_expired(false);
    const struct kept *kept = map_get(&texts, key);
    if (!kept || kept->expires_at <= clock_steady())
        lua_pushnil(L);
    else if (kept->is_secret)
        push_secret(L, kept->bytes, kept->size);
    else
        lua_pushlstring(L, kept->bytes, kept->size);
    return 1;
}
