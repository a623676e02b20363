#include "deployer/endpoints.h"

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/metrics.h"
#include "deployer/review.h"
#include "deployer/server.h"
#include "deployer/text.h"

#define CONTACT_TIMEOUT 5.0

static const struct metric BUILD = {"itz_deployer_build_info", "Always 1, with the version.", METRIC_GAUGE, {0}};
static const struct metric STARTED = {
    "process_start_time_seconds", "When the process started, in seconds since 1970.", METRIC_GAUGE, {0}};
static const struct metric PROCESSOR = {.name = "process_cpu_seconds_total", .help = "Processor time used."};
static const struct metric RESIDENT = {"process_resident_memory_bytes", "Resident memory.", METRIC_GAUGE, {0}};

struct endpoints {
    const struct flags *flags;
    struct kube *kube;
    const struct controllers *controllers;
    char *certificate_file, *key_file;
    struct server *probes, *metrics;
    struct kube_call *contact; /* under way */
    bool cut_off;
    double processor_seconds; /* counted so far */
};

static void on_contact(void *argument)
{
    struct endpoints *endpoints = argument;
    const struct failure *failure = &kube_reply(endpoints->contact)->failure;

    endpoints->cut_off = failed(failure) && failure->status != 403 && failure->status != 429;
    kube_call_free(endpoints->contact);
    endpoints->contact = NULL;
}

/* A watch can be dead for a minute unnoticed, so each probe asks the API server. The next one gives the answer. */
static bool is_ready(struct endpoints *endpoints)
{
    struct kube_request request = {"GET", .path = "/version", .timeout = CONTACT_TIMEOUT, .done = on_contact,
                                   .argument = endpoints};

    if (!endpoints->contact)
        endpoints->contact = kube_start(endpoints->kube, &request);
    return !endpoints->cut_off && controllers_are_ready(endpoints->controllers);
}

/* The loop itself answers, so a stalled loop fails the liveness probe. */
static void serve_probe(void *argument, struct evhttp_request *request, const char *path, const char *bearer)
{
    struct endpoints *endpoints = argument;

    (void)bearer;
    if (!text_equal(path, "/healthz") && !text_equal(path, "/readyz"))
        server_reply(request, 404, "not found\n");
    else if (text_equal(path, "/readyz") && !is_ready(endpoints))
        server_reply(request, 503, "waiting for the API server\n");
    else
        server_reply(request, 200, "ok\n");
}

static void reply_with_metrics(void *request, int status)
{
    struct buffer text = {0};

    if (status == 200)
        metrics_render(&text);
    else
        buffer_add_string(&text, status == 401   ? "unauthorized\n"
                                 : status == 403 ? "forbidden\n"
                                                 : "the token could not be reviewed\n");
    server_reply(request, status, buffer_text(&text));
    buffer_clear(&text);
}

static void measure_process(struct endpoints *endpoints)
{
    double used = (double)clock() / CLOCKS_PER_SEC;
    FILE *file = fopen("/proc/self/statm", "re");
    char line[128];
    const char *pages = file && fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;

    METRIC(&PROCESSOR, used - endpoints->processor_seconds, NULL);
    endpoints->processor_seconds = used;
    if (pages)
        METRIC(&RESIDENT, strtod(pages, NULL) * (double)sysconf(_SC_PAGESIZE), NULL);
    if (file)
        fclose(file);
}

static void serve_metrics(void *argument, struct evhttp_request *request, const char *path, const char *bearer)
{
    struct endpoints *endpoints = argument;

    measure_process(endpoints);
    controllers_measure(endpoints->controllers);
    if (!text_equal(path, "/metrics"))
        server_reply(request, 404, "not found\n");
    else if (!endpoints->flags->metrics_secure)
        reply_with_metrics(request, 200);
    else if (!bearer || !*bearer)
        reply_with_metrics(request, 401);
    else
        review_access(endpoints->kube, bearer, path, reply_with_metrics, request);
}

static bool open_server(struct server **server, const char *message, const struct server_options *options,
                        struct failure *failure)
{
    if (!options->address || text_equal(options->address, "0"))
        return true;
    if ((*server = server_new(options, failure)))
        LOG(LOG_INFO, message, "port", server_port(*server));
    return *server != NULL;
}

struct endpoints *endpoints_new(const struct flags *flags, struct kube *kube, const struct controllers *controllers,
                                struct failure *failure)
{
    struct endpoints *endpoints = mem_zeroed(sizeof *endpoints);

    *endpoints = (struct endpoints){.flags = flags, .kube = kube, .controllers = controllers};
    METRIC(&BUILD, 1, "version", DEPLOYER_VERSION);
    METRIC(&STARTED, clock_unix(), NULL);
    if (flags->metrics_cert_path && flags->metrics_cert_name && flags->metrics_cert_key) {
        endpoints->certificate_file = mem_format("%s/%s", flags->metrics_cert_path, flags->metrics_cert_name);
        endpoints->key_file = mem_format("%s/%s", flags->metrics_cert_path, flags->metrics_cert_key);
    }
    struct server_options probes = {flags->probe_address, .handle = serve_probe, .argument = endpoints};
    struct server_options metrics = {flags->metrics_address, flags->metrics_secure, endpoints->certificate_file,
                                     endpoints->key_file,    serve_metrics,         endpoints};
    if (open_server(&endpoints->probes, "serving probes", &probes, failure) &&
        open_server(&endpoints->metrics, "serving metrics", &metrics, failure))
        return endpoints;
    endpoints_free(endpoints);
    return NULL;
}

void endpoints_free(struct endpoints *endpoints)
{
    if (!endpoints)
        return;
    kube_call_free(endpoints->contact);
    reviews_stop();
    server_free(endpoints->probes);
    server_free(endpoints->metrics);
    free(endpoints->certificate_file);
    free(endpoints->key_file);
    free(endpoints);
}
