/* A kubeconfig gives a usable client or a reason. It is only loaded: no plugin runs and nothing is sent. */
#include "deployer/kubeconfig.h"

#include <string.h>

#include "deployer/file.h"
#include "deployer/kube.h"
#include "deployer/text.h"
#include "support/harness.h"

#define PATH "/folder/config"

static const uint8_t *input;
static size_t input_size;

/* These two stand in for the file module, so that no path in an input leads to a real file. */
bool file_read(struct buffer *out, const char *path, struct failure *failure)
{
    return text_equal(path, PATH) ? buffer_add(out, input, input_size) : fail(failure, "NotFound", "no %s", path);
}

char *file_read_text(const char *path, struct failure *failure)
{
    REQUIRE(*path == '/'); /* a relative path starts at the kubeconfig's folder */
    if (strstr(path, "present"))
        return mem_string("content");
    fail(failure, "NotFound", "no %s", path);
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct kubeconfig config;
    struct failure failure;

    input = bytes;
    input_size = size;
    if (!kubeconfig_load(&config, &(struct kubeconfig_choice){.path = PATH}, &failure)) {
        REQUIRE(*failure.message && !config.server);
        return 0;
    }
    REQUIRE(strstr(config.server, "://") && *config.namespace);
    REQUIRE(!(config.ca && config.insecure));
    REQUIRE(!config.certificate || config.key);
    REQUIRE(!config.exec || (json_string_at(config.exec, "command") && !config.token && !config.certificate));
    kube_free(kube_new(&config));
    return 0;
}
