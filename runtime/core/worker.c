#include "deployer/worker.h"

#include <event2/event.h>
#include <pthread.h>

#include "deployer/list.h"
#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/memory.h"

#define STACK_SIZE (2 * MIB)

struct job {
    struct link link;
    pthread_t thread;
    struct event *finished;
    void (*run)(void *, const atomic_bool *);
    void (*done)(void *);
    void *argument;
};

static struct list jobs;
static atomic_bool stopping;

static void *run_job(void *argument)
{
    struct job *job = argument;

    job->run(job->argument, &stopping);
    event_active(job->finished, 0, 0);
    return NULL;
}

static void finish_job(evutil_socket_t socket, short what, void *argument)
{
    struct job *job = argument;

    (void)socket, (void)what;
    pthread_join(job->thread, NULL);
    list_remove(&job->link);
    event_free(job->finished);
    job->done(job->argument);
    free(job);
}

void worker_start(void (*run)(void *, const atomic_bool *), void (*done)(void *), void *argument)
{
    struct job *job = mem_zeroed(sizeof *job);
    pthread_attr_t attributes;

    *job = (struct job){.run = run, .done = done, .argument = argument};
    job->finished = event_new(loop_base(), -1, 0, finish_job, job);
    list_append(&jobs, &job->link, job);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    if (pthread_create(&job->thread, &attributes, run_job, job) != 0) {
        LOG(LOG_ERROR, "cannot start a thread", NULL);
        abort();
    }
    pthread_attr_destroy(&attributes);
}

void workers_stop(void)
{
    struct job *job;

    stopping = true;
    while ((job = list_first(&jobs)))
        finish_job(-1, 0, job);
    stopping = false;
}
