// Java methods as reports show them: java.util.HashMap.put(Object, Object).
#pragma once

#include "base/buffer.h"
#include "symbols/span.h"

// Takes the three as a class file holds them, in modified UTF-8: java/util/HashMap, put and
// (Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;. An empty descriptor gives no
// parentheses. Returns where the descriptor ends within its span; if it is malformed or cut short,
// returns NULL after appending as much as could be read.
const char *java_name_append(struct buffer *out, struct span class_name, struct span method,
                             struct span descriptor);

// Appends modified UTF-8 as UTF-8.
void java_text_append(struct buffer *out, struct span text);

// Appends a class name without its package, which may be written with dots or slashes.
void java_name_append_simple(struct buffer *out, struct span class_name);

// Appends a class as its source names it: java.lang.String, or byte[] for "[B".
void java_name_append_class(struct buffer *out, struct span class_name);

// For the `activities` of each JVM.
#define JAVA_LIBRARY_RULES                                                                         \
    {BY_FUNCTION, "java.*", ACTIVITY_LIBRARY, false},                                              \
        {BY_FUNCTION, "javax.*", ACTIVITY_LIBRARY, false},                                         \
        {BY_FUNCTION, "jdk.*", ACTIVITY_LIBRARY, false}, {                                         \
        BY_FUNCTION, "sun.*", ACTIVITY_LIBRARY, false                                              \
    }
