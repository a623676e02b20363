#include "deployer/operator.h"

#include <event2/event.h>
#include <malloc.h>
#include <signal.h>

#include "deployer/endpoints.h"
#include "deployer/http.h"
#include "deployer/lease.h"
#include "deployer/loop.h"
#include "deployer/policy.h"
#include "deployer/repo.h"
#include "deployer/task.h"
#include "deployer/worker.h"

#define LEASE_NAME "20eb548c.techzone.ibm.com" /* shared with the operator that this one replaces */
#define GRACE_SECONDS 0.8                      /* policy must survive a kill at any point, so this is only a courtesy */

struct process {
    struct host host;
    char *namespace;
    struct controllers *controllers;
    struct policy *policy;
    struct endpoints *endpoints;
    struct lease *lease;
    bool stopping, lost_lease;
};

static void on_signal(evutil_socket_t signal, short what, void *process)
{
    (void)signal, (void)what;
    ((struct process *)process)->stopping = true;
}

static void on_leadership(void *argument, bool leading)
{
    struct process *process = argument;

    process->lost_lease = !leading;
    if (leading)
        policy_lead(process->policy);
    controllers_set_active(process->controllers, leading && !process->stopping);
}

static bool start(struct process *process, const struct flags *flags, const struct scripts *bundled,
                  struct failure *failure)
{
    struct kubeconfig config;

    if (!kubeconfig_load(&config, &flags->kubeconfig, failure))
        return false;
    process->namespace = mem_string(flags->namespace ? flags->namespace : config.namespace);
    LOG(LOG_INFO, "starting", "version", DEPLOYER_VERSION, "server", config.server, "namespace", process->namespace,
        "watching", flags->watch_namespaces, "controllers", flags->controllers);
    process->host = (struct host){kube_new(&config), process->namespace, flags->watch_namespaces, flags->controllers};
    process->controllers = controllers_new(flags->most_reconciles);
    if (!(process->endpoints = endpoints_new(flags, process->host.kube, process->controllers, failure)))
        return false;
    process->policy = policy_new(&process->host, bundled, flags->policy_dir, process->controllers);
    if (flags->leader_elect)
        process->lease = lease_new(process->host.kube, process->namespace, LEASE_NAME, on_leadership, process);
    else
        on_leadership(process, true);
    return true;
}

static void work(struct process *process)
{
    bool announced = false;

    while (!process->stopping && !process->lost_lease) {
        loop_turn();
        if (!announced && (announced = controllers_are_ready(process->controllers)))
            LOG(LOG_INFO, "ready", NULL);
    }
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void wind_down(struct process *process)
{
    bool late = false;
    struct timer *grace = timer_new(set_flag, &late);

    LOG(LOG_INFO, "stopping", NULL);
    controllers_set_active(process->controllers, false);
    timer_start(grace, GRACE_SECONDS);
    /* Without the lease, a reconcile must not go on to call other services either. */
    while (!late && !process->lost_lease &&
           (tasks_are_running() || kube_is_recording(process->host.kube) || policy_is_storing(process->policy)))
        loop_turn();
    timer_free(grace);
    tasks_stop();
    if (process->lease)
        lease_release(process->lease);
}

bool operator_run(const struct flags *flags, const struct scripts *bundled, struct failure *failure)
{
    struct process process = {0};

    mallopt(M_ARENA_MAX, 1);              /* or what a finished fetch has freed would stay with its thread */
    mallopt(M_MMAP_THRESHOLD, 256 * KIB); /* fixed, so that large blocks always go back to the system */
    loop_open();
    http_open();
    repos_open();
    struct event *signals[] = {evsignal_new(loop_base(), SIGTERM, on_signal, &process),
                               evsignal_new(loop_base(), SIGINT, on_signal, &process)};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        evsignal_add(signals[i], NULL);
    if (start(&process, flags, bundled, failure)) {
        work(&process);
        wind_down(&process);
    }
    lease_free(process.lease);
    endpoints_free(process.endpoints);
    workers_stop();
    policy_free(process.policy);
    controllers_free(process.controllers);
    kube_free(process.host.kube);
    free(process.namespace);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        event_free(signals[i]);
    repos_close();
    http_close();
    loop_close();
    return process.lost_lease ? fail(failure, "NotLeader", "the lease was lost") : !failed(failure);
}
