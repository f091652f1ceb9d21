// The sources of names. Each is followed on to the log of names, which must always read back.
#include "base/memory.h"
#include "fuzz.h"
#include "runtime/dotnet/methods.h"
#include "runtime/hotspot/agent_stream.h"
#include "runtime/runtime.h"
#include "symbols/inlining.h"
#include "symbols/jitdump.h"
#include "symbols/perf_map.h"
#include "symbols/tsv.h"

enum {
    PID = 7,
    MOST_QUERIES = 32
};

static const struct symbol defaults = {
    .pid = PID, .since = 1, .settled = 2, .until = SYMBOL_FOREVER};

struct reading {
    struct symbol_table *table;
    struct symbol_query queries[MOST_QUERIES];
    size_t count;
};

static void add_and_remember(void *context, const struct symbol *symbol) {
    struct reading *reading = context;
    symbol_table_add(reading->table, symbol);
    reading->queries[reading->count++ % MOST_QUERIES] = (struct symbol_query){
        .pid = symbol->pid, .address = symbol->end - 1, .time = symbol->settled};
}

static struct tsv_writer start_log(void) {
    struct tsv_writer log = {.fd = fuzz_file("", 0)};
    tsv_writer_add_header(&log);
    return log;
}

static void read_back(struct tsv_writer *log) {
    REQUIRE(!tsv_writer_flush(log) && lseek(log->fd, 0, SEEK_SET) == 0);
    struct reading reading = {.table = symbol_table_new()};
    struct error *error = tsv_read(log->fd, (struct symbol_sink){add_and_remember, &reading});
    if (error)
        fuzz_fail(error->message, __FILE__, __LINE__);
    for (size_t at = 0; at < reading.count && at < MOST_QUERIES; at++) {
        uint64_t address = reading.queries[at].address;
        const struct symbol *found = symbol_table_find(reading.table, &reading.queries[at]).symbol;
        REQUIRE(!found || (found->start <= address && address < found->end));
        if (found && found->inlining)
            for (const struct inlined_call *call =
                     inlining_find(found->inlining, address - found->start);
                 call; call = inlining_caller(found->inlining, call))
                REQUIRE(call->name && call->depth <= INLINING_DEEPEST);
    }
    symbol_table_free(reading.table);
    close(log->fd);
    tsv_writer_free(log);
}

// The list's last item, NULL, stands for a writer that is not known.
static struct jit_dialect dialect_for(struct fuzz_input input) {
    size_t count = 0;
    while (RUNTIMES[count])
        count++;
    return runtime_dialect(RUNTIMES[input.size % (count + 1)]);
}

void fuzz_perf_map(struct fuzz_input input) {
    struct tsv_writer log = start_log();
    struct perf_map_parser parser = {.name.dialect = dialect_for(input)};
    size_t half = input.size / 2;
    perf_map_feed(&parser, input.bytes, half, &defaults, tsv_writer_sink(&log));
    perf_map_feed(&parser, input.bytes + half, input.size - half, &defaults, tsv_writer_sink(&log));
    perf_map_finish(&parser, &defaults, tsv_writer_sink(&log));
    perf_map_parser_free(&parser);
    read_back(&log);
}

void fuzz_jitdump(struct fuzz_input input) {
    struct tsv_writer log = start_log();
    struct jitdump_reader reader = {.name.dialect = dialect_for(input)};
    struct error *error = NULL;
    for (bool more = true; more && !error;)
        error = jitdump_read(&reader, input.fd, &defaults, tsv_writer_sink(&log), &more);
    error_free(error);
    jitdump_reader_free(&reader);
    read_back(&log);
}

void fuzz_nettrace(struct fuzz_input input) {
    struct tsv_writer log = start_log();
    struct dotnet_methods methods = {0};
    struct dotnet_trace trace;
    error_free(dotnet_methods_read(&methods, input.fd, &trace));
    REQUIRE(trace.file.whole_size <= input.size);
    struct dotnet_placement placement = {.pid = PID, .timeless = input.size % 2};
    dotnet_methods_send(&methods, &placement, tsv_writer_sink(&log));
    dotnet_methods_free(&methods);
    read_back(&log);
    error_free(dotnet_trace_redact(input.fd));
}

void fuzz_agent_stream(struct fuzz_input input) {
    struct tsv_writer log = start_log();
    struct agent_stream_parser parser = {0};
    size_t half = input.size / 2;
    agent_stream_feed(&parser, input.bytes, half, PID, tsv_writer_sink(&log));
    agent_stream_feed(&parser, input.bytes + half, input.size - half, PID, tsv_writer_sink(&log));
    agent_stream_parser_free(&parser);
    read_back(&log);
}

void fuzz_symbols_tsv(struct fuzz_input input) {
    struct tsv_writer log = start_log();
    error_free(tsv_read(input.fd, tsv_writer_sink(&log)));
    read_back(&log);
}
