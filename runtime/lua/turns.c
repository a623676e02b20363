/*
 * A task runs in turns, each until its next wait. Namespaces are kept apart like this:
 *
 *   Time     After a turn, a namespace goes behind the others for as long as the turn took. While others are at work it
 *            rests for that long, so their replies find the thread free.
 *   Requests A namespace has a bounded number of branches, and few while others are at work. More would fill the API
 *            server, whether with work or with waits for a webhook.
 *   Memory   A call is large when it has allocated much, or its namespace's calls together have. While the heap is
 *            tight, large calls go on one at a time, and only the others may use the heap's reserve. A call that stalls
 *            lets one of another namespace go on, but never one of its own.
 */
#include "turns.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "deployer/loop.h"
#include "deployer/map.h"
#include "deployer/task.h"
#include "deployer/text.h"

#define TURN_SECONDS 0.002
#define SHORTEST_REST 0.001 /* a shorter one is not worth a timer */
#define CONTENDED_SECONDS 0.1
#define PAUSE_SECONDS 0.2
#define LARGE_CALL (8 * MIB)
#define LARGE_NAMESPACE (32 * MIB)
#define MUCH_EXPECTED (16 * MIB) /* it counts as a tight heap, which would show only when it is too late */
#define NAMESPACE_SIZE 64
#define BRANCHES_WHILE_CONTENDED 2

struct tenant {
    char *name; /* empty for the operator's own work */
    int parties, branches;
    size_t allocated;
    const struct party *spender; /* the one that may go on while the heap is tight */
    double rested_at;
    struct list turns;
    struct link link; /* in `asking` */
};

struct party {
    struct tenant *tenant;
    struct vm *vm;
    size_t allocated, expected;
};

static struct map tenants;
static struct list asking;
static struct timer *timer; /* NULL while there is no party */
static const struct party *spender;
static struct party *taker; /* of the turn that is being taken, unless it has ended meanwhile */
static size_t expected;
static unsigned large_parties;
static double taken_at, paused_until, contended_until;

static bool is_large(const struct party *party)
{
    return *party->tenant->name && (party->allocated > LARGE_CALL || party->tenant->allocated > LARGE_NAMESPACE);
}

static void charge(struct party *party, size_t bytes)
{
    large_parties -= party->allocated > LARGE_CALL;
    party->allocated += bytes;
    party->tenant->allocated += bytes;
    large_parties += party->allocated > LARGE_CALL;
}

static bool may_spend(const struct party *party)
{
    const struct party *own = party->tenant->spender;

    if (!is_large(party) || !(vm_is_tight(party->vm) || expected > MUCH_EXPECTED))
        return true;
    return (!spender || spender == party) && (!own || own == party);
}

static struct turn *first_turn_of(const struct tenant *tenant)
{
    LIST_EACH (link, &tenant->turns)
        if (may_spend(((struct turn *)link->owner)->party))
            return link->owner;
    return NULL;
}

static struct turn *next_turn(void)
{
    struct turn *next = NULL, *turn;

    LIST_EACH (link, &asking) {
        const struct tenant *tenant = link->owner;

        if (!list_first(&tenant->turns))
            list_remove(link);
        else if ((!next || tenant->rested_at < next->party->tenant->rested_at) && (turn = first_turn_of(tenant)))
            next = turn;
    }
    return next;
}

static void take(struct turn *turn)
{
    struct party *party = taker = turn->party;
    struct tenant *tenant = party->tenant;
    struct vm *vm = vm_retain(party->vm);
    size_t allocated = vm_allocated(vm);

    list_remove(&turn->link);
    vm_withhold_reserve(vm, is_large(party));
    taken_at = clock_running();
    turn->take(turn->argument);
    vm_withhold_reserve(vm, false);
    if (taker) {
        double now = clock_running();

        charge(party, vm_allocated(vm) - allocated);
        tenant->rested_at = now + (now - taken_at);
        if (is_large(party) && !tenant->spender)
            tenant->spender = party;
        if (tenant->spender == party && !spender)
            spender = party;
    }
    taker = NULL;
    vm_release(vm);
}

static double delay_of(const struct turn *turn)
{
    double now = clock_running(), rest = turn->party->tenant->rested_at - now;

    return fmax(paused_until - now, rest > SHORTEST_REST && now < contended_until ? rest : 0);
}

/* It returns to the loop often, because replies that are ready may belong to a namespace that comes first. */
static void serve(void *unused)
{
    double until = clock_running() + TURN_SECONDS;
    struct turn *turn;

    (void)unused;
    while ((turn = next_turn()) && delay_of(turn) <= 0 && clock_running() < until)
        take(turn);
    if (turn)
        timer_start(timer, delay_of(turn));
}

struct party *party_new(struct vm *vm, const char *key)
{
    const char *slash = key ? strchr(key, '/') : NULL;
    char *name = slash ? mem_copy(key, (size_t)(slash - key)) : mem_string("");
    struct party *party = mem_zeroed(sizeof *party);

    *party = (struct party){.tenant = map_get(&tenants, name), .vm = vm};
    if (party->tenant) {
        free(name);
    } else {
        map_put(&tenants, name, party->tenant = mem_zeroed(sizeof *party->tenant));
        party->tenant->name = name;
    }
    party->tenant->parties++;
    if (!timer)
        timer = timer_new(serve, NULL);
    return party;
}

void party_expects(struct party *party, size_t bytes)
{
    charge(party, bytes);
    party->expected += bytes;
    expected += bytes;
}

void party_stalls(const struct party *party)
{
    if (spender == party)
        spender = NULL;
    if (list_first(&asking))
        timer_start(timer, 0);
}

void party_free(struct party *party)
{
    struct tenant *tenant = party->tenant;

    party_stalls(party);
    if (taker == party) {
        tenant->rested_at = 2 * clock_running() - taken_at;
        taker = NULL;
    }
    if (tenant->spender == party)
        tenant->spender = NULL;
    tenant->allocated -= party->allocated;
    large_parties -= party->allocated > LARGE_CALL;
    expected -= party->expected;
    free(party);
    if (--tenant->parties)
        return;
    list_remove(&tenant->link);
    map_remove(&tenants, tenant->name);
    free(tenant->name);
    free(tenant);
    if (!tenants.count) {
        map_clear(&tenants, NULL);
        timer_free(timer);
        timer = NULL;
    }
}

void party_waits(const struct party *party)
{
    static char last[NAMESPACE_SIZE];
    static double last_at;
    const char *name = party->tenant->name;
    double now = clock_running();

    if (!*name)
        return;
    if (!text_equal(last, name)) {
        if (now < last_at + CONTENDED_SECONDS)
            contended_until = now + CONTENDED_SECONDS;
        snprintf(last, sizeof last, "%s", name);
    }
    last_at = now;
}

void party_add_branches(const struct party *party, int change)
{
    party->tenant->branches += change;
}

bool party_may_branch(const struct party *party)
{
    return party->tenant->branches <
           (clock_running() < contended_until ? BRANCHES_WHILE_CONTENDED : TASK_MOST_BRANCHES);
}

void turn_ask(struct turn *turn)
{
    struct tenant *tenant = turn->party->tenant;

    if (!turn->link.next)
        list_append(&tenant->turns, &turn->link, turn);
    list_append(&asking, &tenant->link, tenant);
    timer_start(timer, 0);
}

bool turn_is_over(void)
{
    return clock_running() > taken_at + TURN_SECONDS;
}

void turns_pause(void)
{
    paused_until = clock_running() + PAUSE_SECONDS;
}

bool tasks_hold_much_memory(void)
{
    return large_parties > 0;
}
