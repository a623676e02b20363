/* Structured lines on standard error, scrubbed of known secrets. Configure once; write from any thread. */
#pragma once

#include <stdbool.h>

enum log_level { LOG_DEBUG, LOG_INFO, LOG_WARN, LOG_ERROR };

struct log_options {
    enum log_level level;
    bool json;
};

void log_configure(struct log_options wanted);
/* fields holds a name and a value in turn, and ends with a NULL name. A NULL value leaves its field out. */
void log_write(enum log_level level, const char *message, const char *const *fields);

#define LOG(level, message, ...) log_write(level, message, (const char *const[]){__VA_ARGS__, NULL})
