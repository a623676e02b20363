/* What the files of rt.kube share. Every function has one upvalue: the user to impersonate, or nil. */
#pragma once

#include "binding.h"

/* From {apiVersion, kind, namespace?, name?}, or from an object. */
struct kube_target check_target(lua_State *L, int index, bool named);
const char *impersonated_user(lua_State *L);
struct kube *check_cluster(lua_State *L);
/* The values of a Secret become secrets, still in base64. */
void push_object(lua_State *L, const struct packed *object);
/* Sends the request, and returns what `resumed` makes of task_held(). NULL gives the object and any warnings. */
int kube_send(lua_State *L, struct kube_request *request, lua_KFunction resumed);

int kube_get(lua_State *L);
int kube_list(lua_State *L);
int kube_page(lua_State *L);
int kube_cached(lua_State *L);
int kube_cached_list(lua_State *L);
