// The methods of one .NET process, each with its lifetime, from any number of its traces.
#pragma once

#include "base/id_map.h"
#include "base/interner.h"
#include "runtime/dotnet/nettrace.h"
#include "symbols/symbol.h"

// All zeros is an empty collection.
struct dotnet_methods {
    VECTOR(struct method_event) events;
    struct id_map modules; // the runtime's id -> the name's, plus one
    struct interner names;
    uint64_t origin; // when the first trace began
    bool saw_exit;   // in a trace with no gaps
    struct buffer parts[3], name;
};

struct dotnet_trace {
    struct nettrace_summary file;
    uint64_t method_events;
    uint64_t collectibles_held;    // assemblies that can be unloaded, as a rundown lists them
    uint64_t collectibles_changed; // their loads and unloads
    bool has_rundown;              // a list of all methods, asked for or given at the exit
};

struct dotnet_placement {
    uint32_t pid;
    int64_t clock_offset; // of the process's time namespace
    bool timeless;        // the samples have another clock, so a reused address is ambiguous
};

void dotnet_methods_free(struct dotnet_methods *methods);

// After an error, what was read up to it is kept.
MUST_CHECK struct error *dotnet_methods_read(struct dotnet_methods *methods, int fd,
                                             struct dotnet_trace *trace);

void dotnet_methods_send(struct dotnet_methods *methods, const struct dotnet_placement *placement,
                         struct symbol_sink sink);

// Overwrites the process's command line and the folders of the machines that built its assemblies,
// and drops what cannot be searched for them.
MUST_CHECK struct error *dotnet_trace_redact(int fd);
