// Code that is never freed keeps its address, and is named once. Each frame of collectible code
// gets a label. The sources are codeman.h, method.hpp and methodtable.h in src/coreclr/vm, and the
// pages of docs/design/datacontracts.
#include "runtime/dotnet/outside.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "runtime/dotnet/collectible.h"
#include "runtime/dotnet/modules.h"
#include "runtime/dotnet/monitor.h"

struct instance {
    struct clr clr;
    struct clr_collectible collectible;
    struct clr_monitor monitor;
    struct clr_code code;
    struct id_map named_addresses, named_starts; // in this segment
};

struct error *dotnet_attach(void *loaded, const struct runtime_process *process, void **attached) {
    (void)loaded;
    if (strcmp(process->mode, "outside") != 0)
        return NULL;
    struct clr_layout layout;
    TRY(clr_layout_read(process->image, process->live, process->bias, &layout));
    char root[32];
    snprintf(root, sizeof root, "/proc/%u/root", process->pid);
    struct instance *instance = xcalloc(1, sizeof *instance);
    instance->clr = (struct clr){.layout = layout,
                                 .pid = process->pid,
                                 .root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC),
                                 .attached_on = clock_read(CLOCK_REALTIME),
                                 .live = process->live,
                                 .pages = &process->pages->remote,
                                 .wants_lines = process->wants_lines};
    instance->monitor = (struct clr_monitor){.image = process->image, .bias = process->bias};
    dotnet_begin_batch(instance);
    *attached = instance;
    return NULL;
}

void dotnet_begin_segment(void *untyped) {
    struct instance *instance = untyped;
    id_map_free(&instance->named_addresses);
    id_map_free(&instance->named_starts);
}

void dotnet_detach(void *untyped) {
    struct instance *instance = untyped;
    dotnet_begin_segment(instance);
    clr_code_free(&instance->code);
    clr_monitor_free(&instance->monitor);
    clr_collectible_free(&instance->collectible);
    clr_close_modules(&instance->clr);
    vector_free(&instance->clr.sections);
    release_fd(&instance->clr.root);
    free(instance);
}

void dotnet_begin_batch(void *untyped) {
    struct instance *instance = untyped;
    clr_modules_begin_batch(&instance->clr);
    clr_collectible_begin_batch(&instance->collectible, &instance->clr);
}

bool dotnet_plan_snapshot(void *untyped, struct plan_builder *builder) {
    const struct instance *instance = untyped;
    return clr_epoch_plan(&instance->collectible.epoch, builder);
}

bool dotnet_end_walk(void *untyped, struct walk *walk) {
    struct instance *instance = untyped;
    struct clr *clr = &instance->clr;
    vector_each (frame, &walk->frames) {
        uint64_t pc = frame->address - (frame != walk->frames.items);
        struct code_region region;
        if (!frame->label && !clr_recall_section(clr, pc) &&
            walk->find_code(walk->context, pc, &region) && !region.image)
            frame->label = clr_collectible_label(&instance->collectible, clr, walk, pc, &region);
    }
    clr_monitor_mark(&instance->monitor, walk);
    return false;
}

// If the process ends or unmaps an image while it is read, the image may seem to lack methods.
static bool describe(struct instance *instance, uint64_t address,
                     const struct code_region *region) {
    struct clr *clr = &instance->clr;
    struct clr_section section;
    bool is_found = clr_find_section(clr, address, &section) && !section.is_collectible &&
                    clr_describe(clr, &section, address, &instance->code);
    if ((is_found && !instance->code.image) || clr_dac_variable(&clr->layout, clr->live, 0))
        return is_found;
    return clr_describe_in_file(clr, region, address, &instance->code);
}

static void send(const struct instance *instance, uint64_t time, struct symbol_sink sink) {
    struct symbol symbol = instance->code.symbol;
    symbol.pid = instance->clr.pid;
    symbol.since = symbol.settled = time;
    symbol.until = SYMBOL_FOREVER;
    sink.add(sink.context, &symbol);
}

void dotnet_name_code(void *untyped, uint64_t address, const struct code_region *region,
                      uint64_t time, struct symbol_sink sink) {
    struct instance *instance = untyped;
    if (id_map_get(&instance->named_addresses, address) || !describe(instance, address, region))
        return;
    id_map_set(&instance->named_addresses, address, true);
    if (!id_map_get(&instance->named_starts, instance->code.symbol.start))
        send(instance, time, sink);
    id_map_set(&instance->named_starts, instance->code.symbol.start, true);
    if (clr_describe_line(&instance->clr, address, &instance->code))
        send(instance, time, sink);
}
