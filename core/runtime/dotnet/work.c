#include "runtime/dotnet/work.h"

// Garbage collection also runs on the application's threads. There, only symbols distinguish it
// from the runtime's other work.
const struct activity_rule DOTNET_ACTIVITIES[] = {
    {BY_THREAD, ".NET BGC*", ACTIVITY_GC, false},
    {BY_THREAD, ".NET Server GC*", ACTIVITY_GC, false},
    {BY_THREAD, ".NET Tiered*", ACTIVITY_JIT, false},
    {BY_FUNCTION, "???::gc_heap::garbage_collect*", ACTIVITY_GC, false},
    {BY_FUNCTION, "???::gc_heap::gc1*", ACTIVITY_GC, false},
    {BY_FUNCTION, "[.NET GC*", ACTIVITY_GC, false},
    {BY_FUNCTION, "[.NET JIT*", ACTIVITY_JIT, false},
    {BY_FUNCTION, "[.NET exceptions*", ACTIVITY_RUNTIME, false},
    {BY_FUNCTION, "[.NET runtime*", ACTIVITY_RUNTIME, true},
    {BY_FUNCTION, "[unknown libcoreclr*", ACTIVITY_RUNTIME, true},
    {BY_MODULE, "libclrjit*", ACTIVITY_JIT, false},
    {BY_MODULE, "libcoreclr*", ACTIVITY_RUNTIME, false},
    {BY_MODULE, "libclrgc*", ACTIVITY_RUNTIME, false},
    {BY_FUNCTION, "System.*", ACTIVITY_LIBRARY, false},
    {BY_FUNCTION, "Microsoft.*", ACTIVITY_LIBRARY, false},
    {0},
};

// Up to .NET 8 an exception is unwound as one of C++, and from 9 on by the managed class EH.
static const struct work_rule RULES[] = {
    {BY_THREAD, ".NET BGC*", "GC", false},
    {BY_THREAD, ".NET Server GC*", "GC", false},
    {BY_THREAD, ".NET Tiered*", "JIT", false},
    {BY_MODULE, "libclrjit*", "JIT", false},
    {BY_MODULE, "libclrgc*", "GC", true},
    {BY_FUNCTION, "System.GC.Collect(*", "GC", true},
    {BY_FUNCTION, "System.GC._Collect*", "GC", true},
    {BY_MODULE, "libgcc_s.*", "exceptions", true},
    {BY_FUNCTION, "System.Runtime.EH.*", "exceptions", true},
    {BY_FUNCTION, "System.Runtime.StackFrameIterator.*", "exceptions", true},
    {BY_FUNCTION, "System.Runtime.ExceptionServices.*", "exceptions", true},
    {.work = "runtime", .names_caller = true},
};

const struct unnamed_work DOTNET_WORK = {".NET", RULES};
