/* The proxy variables, read as Go programs read them. libcurl's own rules differ. Any thread. */
#pragma once

/* The first of the two that is set and not empty, or NULL. */
const char *proxy_variable(const char *upper_case, const char *lower_case);
/* The proxy for a URL, borrowed from the environment, or "" for none. */
const char *proxy_for(const char *url);
