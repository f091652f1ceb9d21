// The few parts of JNI and JVMTI that the agent uses, so that it builds without a JDK.
// tests/workloads/agent/abi.c checks each of them against a JDK's headers.
#pragma once

#include <stdint.h>

// A JavaVM, a JNIEnv and a jvmtiEnv each begin with a pointer to a table of functions.
struct jvm_interface {
    void (*const *functions)(void);
};

enum jvm_slot {
    VM_GET_ENV = 6,

    JNI_FIND_CLASS = 6,
    JNI_EXCEPTION_CLEAR = 17,
    JNI_PUSH_LOCAL_FRAME = 19,
    JNI_POP_LOCAL_FRAME = 20,
    JNI_NEW_OBJECT = 30,
    JNI_GET_METHOD_ID = 33,
    JNI_NEW_STRING = 167,

    TI_SET_EVENT_MODE = 1,
    TI_RUN_AGENT_THREAD = 11,
    TI_ALLOCATE = 45,
    TI_DEALLOCATE = 46,
    TI_GET_CLASS_SIGNATURE = 47,
    TI_GET_METHOD_NAME = 63,
    TI_GET_METHOD_CLASS = 64,
    TI_SET_CALLBACKS = 121,
    TI_GENERATE_EVENTS = 122,
    TI_ADD_CAPABILITIES = 141,
    TI_RELINQUISH_CAPABILITIES = 142,
};

enum jvm_event {
    EVENT_FIRST = 50,
    EVENT_VM_INIT = 50,
    EVENT_VM_DEATH = 51,
    EVENT_METHOD_LOAD = 68,
    EVENT_METHOD_UNLOAD = 69,
    EVENT_DYNAMIC_CODE = 70,
};

enum {
    JVM_JNI_VERSION = 0x00010006,
    JVM_TI_VERSION = 0x30010000,
    JVM_NORMAL_PRIORITY = 5,
    JVM_METHOD_EVENTS_CAPABILITY = 1 << 27, // in the first word
    JVM_INLINE_RECORD = 2,
};

struct jvm_capabilities {
    uint32_t words[4];
};

struct jvm_callbacks {
    void (*by_event[EVENT_DYNAMIC_CODE - EVENT_FIRST + 1])(void);
};

#define JVM_CALLBACK(event, function) .by_event[(event)-EVENT_FIRST] = (void (*)(void))(function)

// The methods that are active in the code that ends at `pc`, innermost first.
struct jvm_site {
    const char *pc;
    int32_t depth;
    void *const *methods;
    const int32_t *bytecode_indices;
};

struct jvm_compile_record {
    int32_t kind, major_version, minor_version;
    const struct jvm_compile_record *next;
    // Only in a JVM_INLINE_RECORD:
    int32_t site_count;
    const struct jvm_site *sites;
};

typedef void jvm_thread_body(struct jvm_interface *ti, struct jvm_interface *jni, void *argument);

// A JNI environment, or a new JVMTI environment; NULL on failure.
struct jvm_interface *jvm_environment(struct jvm_interface *vm, int32_t version);

// These return 0 on success.
int32_t jvm_start_thread(struct jvm_interface *ti, struct jvm_interface *jni, const char *name,
                         jvm_thread_body *body, void *argument);
int32_t jvm_set_callbacks(struct jvm_interface *ti, const struct jvm_callbacks *callbacks);
int32_t jvm_set_event(struct jvm_interface *ti, enum jvm_event event, int32_t enabled);
int32_t jvm_set_method_capability(struct jvm_interface *ti, int32_t wanted);
int32_t jvm_replay(struct jvm_interface *ti, enum jvm_event event);

// Sets the class's signature, the name and the descriptor. Free all three, even after a failure.
int32_t jvm_describe_method(struct jvm_interface *ti, void *method, char *texts[3]);

void *jvm_allocate(struct jvm_interface *ti, int64_t size);
void jvm_free(struct jvm_interface *ti, void *bytes);
