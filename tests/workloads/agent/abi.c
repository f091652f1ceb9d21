// Compiles only if core/runtime/hotspot/agent/jvm.h agrees with the JDK whose headers are on the
// include path.
#include <stddef.h>

#include "runtime/hotspot/agent/jvm.h"

// The linters read this file without a JDK.
#ifdef WITH_JDK
#include <jvmti.h>
#include <jvmticmlr.h>

#define SAME(ours, theirs) _Static_assert((size_t)(ours) == (size_t)(theirs), #ours)
#define SLOT(ours, table, name) SAME((ours) * sizeof(void *), offsetof(struct table, name))
#define FIELD(ours, our_field, theirs, their_field)                                                \
    SAME(offsetof(struct ours, our_field), offsetof(theirs, their_field));                         \
    SAME(sizeof((struct ours *)0)->our_field, sizeof((theirs *)0)->their_field)
#define EVENT(ours, theirs, callback)                                                              \
    SAME(ours, theirs);                                                                            \
    FIELD(jvm_callbacks, by_event[(ours)-EVENT_FIRST], jvmtiEventCallbacks, callback)

SLOT(VM_GET_ENV, JNIInvokeInterface_, GetEnv);
SLOT(JNI_FIND_CLASS, JNINativeInterface_, FindClass);
SLOT(JNI_EXCEPTION_CLEAR, JNINativeInterface_, ExceptionClear);
SLOT(JNI_PUSH_LOCAL_FRAME, JNINativeInterface_, PushLocalFrame);
SLOT(JNI_POP_LOCAL_FRAME, JNINativeInterface_, PopLocalFrame);
SLOT(JNI_NEW_OBJECT, JNINativeInterface_, NewObjectA);
SLOT(JNI_GET_METHOD_ID, JNINativeInterface_, GetMethodID);
SLOT(JNI_NEW_STRING, JNINativeInterface_, NewStringUTF);
SLOT(TI_SET_EVENT_MODE, jvmtiInterface_1_, SetEventNotificationMode);
SLOT(TI_RUN_AGENT_THREAD, jvmtiInterface_1_, RunAgentThread);
SLOT(TI_ALLOCATE, jvmtiInterface_1_, Allocate);
SLOT(TI_DEALLOCATE, jvmtiInterface_1_, Deallocate);
SLOT(TI_GET_CLASS_SIGNATURE, jvmtiInterface_1_, GetClassSignature);
SLOT(TI_GET_METHOD_NAME, jvmtiInterface_1_, GetMethodName);
SLOT(TI_GET_METHOD_CLASS, jvmtiInterface_1_, GetMethodDeclaringClass);
SLOT(TI_SET_CALLBACKS, jvmtiInterface_1_, SetEventCallbacks);
SLOT(TI_GENERATE_EVENTS, jvmtiInterface_1_, GenerateEvents);
SLOT(TI_ADD_CAPABILITIES, jvmtiInterface_1_, AddCapabilities);
SLOT(TI_RELINQUISH_CAPABILITIES, jvmtiInterface_1_, RelinquishCapabilities);

EVENT(EVENT_VM_INIT, JVMTI_EVENT_VM_INIT, VMInit);
EVENT(EVENT_VM_DEATH, JVMTI_EVENT_VM_DEATH, VMDeath);
EVENT(EVENT_METHOD_LOAD, JVMTI_EVENT_COMPILED_METHOD_LOAD, CompiledMethodLoad);
EVENT(EVENT_METHOD_UNLOAD, JVMTI_EVENT_COMPILED_METHOD_UNLOAD, CompiledMethodUnload);
EVENT(EVENT_DYNAMIC_CODE, JVMTI_EVENT_DYNAMIC_CODE_GENERATED, DynamicCodeGenerated);

SAME(JVM_JNI_VERSION, JNI_VERSION_1_6);
SAME(JVM_TI_VERSION, JVMTI_VERSION_1_0);
SAME(JVM_NORMAL_PRIORITY, JVMTI_THREAD_NORM_PRIORITY);
SAME(JVM_INLINE_RECORD, JVMTI_CMLR_INLINE_INFO);
SAME(sizeof(struct jvm_capabilities), sizeof(jvmtiCapabilities));

SAME(sizeof(struct jvm_site), sizeof(PCStackInfo));
FIELD(jvm_site, pc, PCStackInfo, pc);
FIELD(jvm_site, depth, PCStackInfo, numstackframes);
FIELD(jvm_site, methods, PCStackInfo, methods);
FIELD(jvm_compile_record, kind, jvmtiCompiledMethodLoadInlineRecord, header.kind);
FIELD(jvm_compile_record, next, jvmtiCompiledMethodLoadInlineRecord, header.next);
FIELD(jvm_compile_record, site_count, jvmtiCompiledMethodLoadInlineRecord, numpcs);
FIELD(jvm_compile_record, sites, jvmtiCompiledMethodLoadInlineRecord, pcinfo);

// Where a bit field lies shows only at run time.
int main(void) {
    union {
        jvmtiCapabilities theirs;
        struct jvm_capabilities ours;
    } both = {.ours = {{JVM_METHOD_EVENTS_CAPABILITY}}};
    return !both.theirs.can_generate_compiled_method_load_events;
}
#endif
