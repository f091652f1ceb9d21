// Where a class was loaded from, as Class.getProtectionDomain().getCodeSource().getLocation() says.
#pragma once

#include "base/buffer.h"
#include "runtime/hotspot/jvm_heap.h"

enum origin_field {
    CLASS_LOADER,
    CLASS_DOMAIN,
    DOMAIN_SOURCE,
    SOURCE_LOCATION,
    URL_PROTOCOL,
    URL_PATH,
    ORIGIN_FIELD_COUNT
};

// All zeros is one for a JVM whose heap cannot be read.
struct jvm_origins {
    struct jvm_heap heap;
    struct member mirror;
    bool mirror_is_handle;
    uint64_t offsets[ORIGIN_FIELD_COUNT]; // each is 0 until an object with that field is met
};

void jvm_origins_load(const struct vmstructs *vm, const struct jvm_layout *layout,
                      struct jvm_origins *origins);

// Appends a URL such as "file:/app/lib/guava.jar", or "boot:" for the JVM's own loader. False if
// the class has none, or the collector has moved an object on the way.
bool jvm_origin_append(struct jvm_origins *origins, struct remote *memory, uint64_t class,
                       struct buffer *url);
