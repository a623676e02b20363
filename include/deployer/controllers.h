/* The controllers that policy declares: their watches, their queues, and the reconciles. Loop thread only. */
#pragma once

#include "deployer/vm.h"

struct controllers;

/* They watch from the start, but reconcile only while they are active. */
struct controllers *controllers_new(unsigned most_at_once);
/* After tasks_stop. */
void controllers_free(struct controllers *controllers);
/* Whether the VM's policy would load. It needs no cluster. */
bool controllers_check(struct vm *vm, struct failure *failure);
/* Goes over to the VM's policy, or changes nothing if that is faulty. Reconciles under way finish on the old one. If
 * it has `changed`, every object is reconciled again. */
bool controllers_load(struct controllers *controllers, struct vm *vm, bool changed, struct failure *failure);
void controllers_set_active(struct controllers *controllers, bool active);
/* Whether every controller has had an answer for its own kind. */
bool controllers_are_ready(const struct controllers *controllers);
/* Brings the metrics of the work under way up to date. */
void controllers_measure(const struct controllers *controllers);
