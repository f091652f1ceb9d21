// A block's samples say roughly how often it ran, and what flows into a block must flow out of it.
// The rates of the edges are scaled in rounds until they fit both as well as they can. So a block
// with no samples is still warm if it lies between hot ones.
#include "bolt/flow.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "unwind/instruction.h"

enum {
    OUTSIDE = 0, // the block that stands for callers, callees and the ends of indirect jumps
    ROUNDS = 300,
    PADDING_LIMIT = 16,
    X86_CALL = 0xe8,
};

// For a block, balance with its neighbours weighs as much as the samples of this many instructions.
#define STIFFNESS 60
// Where samples cannot tell, the compiler's guess stands: a branch is seldom taken.
#define TAKEN_ODDS 0.15
#define TINY 1e-12
#define NO_BLOCK UINT32_MAX

struct step {
    struct instruction instruction;
    uint32_t offset, block;
};

struct block {
    uint32_t first, last; // steps
    double instructions, samples;
    double in, out, in_factor, out_factor;
    bool is_target, is_reached;
};

struct edge {
    uint32_t from, to; // blocks
    int64_t target;
    enum flow_kind kind;
    double rate;
};

struct graph {
    VECTOR(struct step) steps;
    VECTOR(struct block) blocks;
    VECTOR(struct edge) edges;
    struct id_map targets; // offset -> block, for those that a jump leads to
};

static void free_graph(struct graph *graph) {
    vector_free(&graph->steps);
    vector_free(&graph->blocks);
    vector_free(&graph->edges);
    id_map_free(&graph->targets);
}

static int64_t target_of(const struct step *step) {
    return (int64_t)step->offset + step->instruction.length + step->instruction.value;
}

static bool jumps(const struct step *step) {
    enum operation operation = step->instruction.operation;
    return operation == OPERATION_BRANCH || operation == OPERATION_JUMP;
}

static bool ends_block(const struct step *step) {
    return jumps(step) || instruction_ends_path(&step->instruction);
}

static bool decode(struct graph *graph, const uint8_t *code, size_t size) {
    for (size_t offset = 0; offset < size;) {
        struct step step = {.offset = (uint32_t)offset};
        if (!NATIVE_INSTRUCTIONS->decode(code + offset, size - offset, &step.instruction))
            return false;
        // The unwinder stops at the mark that starts a function, but execution does not.
        if (step.instruction.operation == OPERATION_STOP && offset == 0)
            step.instruction.operation = OPERATION_OTHER;
        // Nor does it need to know where an x86 call leads.
        if (step.instruction.operation == OPERATION_CALL && step.instruction.length == 5 &&
            code[offset] == X86_CALL)
            memcpy(&step.instruction.value, code + offset + 1, sizeof step.instruction.value);
        if (jumps(&step) && (uint64_t)target_of(&step) < size)
            id_map_set(&graph->targets, (uint64_t)target_of(&step), NO_BLOCK);
        vector_push(&graph->steps, step);
        offset += step.instruction.length;
    }
    return size > 0;
}

static void find_blocks(struct graph *graph, const struct id_map *samples) {
    vector_push(&graph->blocks, (struct block){0});
    for (uint32_t index = 0; index < graph->steps.count; index++) {
        struct step *step = &graph->steps.items[index];
        bool is_target = id_map_get(&graph->targets, step->offset) != 0;
        if (index == 0 || is_target || ends_block(step - 1))
            vector_push(&graph->blocks,
                        (struct block){.first = index, .is_target = is_target || index == 0});
        step->block = (uint32_t)graph->blocks.count - 1;
        if (is_target)
            id_map_set(&graph->targets, step->offset, step->block);
        struct block *block = &graph->blocks.items[step->block];
        block->last = index;
        block->instructions++;
        // The square root damps outliers. An instruction with many more samples than its neighbours
        // is usually slow, not executed more often.
        block->samples += sqrt((double)id_map_get(samples, step->offset));
    }
}

static double first_guess(const struct block *block) {
    return (block->samples + 0.5) / (block->instructions + 2);
}

static void add_edge(struct graph *graph, struct edge edge, double odds) {
    const struct block *from = &graph->blocks.items[edge.from ? edge.from : edge.to];
    const struct block *to = &graph->blocks.items[edge.to ? edge.to : edge.from];
    edge.rate = odds * fmin(first_guess(from), first_guess(to));
    graph->blocks.items[edge.to].is_reached = true;
    vector_push(&graph->edges, edge);
}

// Whether a block that nothing leads to only aligns the next one.
static bool is_padding(const struct graph *graph, const struct block *block) {
    const struct step *first = &graph->steps.items[block->first];
    const struct step *last = &graph->steps.items[block->last];
    return block->samples == 0 && !instruction_transfers_control(&last->instruction) &&
           last->offset + last->instruction.length - first->offset < PADDING_LIMIT;
}

static void connect_block(struct graph *graph, uint32_t index) {
    const struct block *block = &graph->blocks.items[index];
    const struct step *last = &graph->steps.items[block->last];
    if (index == 1 || (!block->is_target && !block->is_reached)) {
        if (index > 1 && is_padding(graph, block))
            return;
        add_edge(graph,
                 (struct edge){OUTSIDE, index, .kind = index == 1 ? FLOW_ENTERS : FLOW_UNNAMED}, 1);
    }
    bool goes_on = !instruction_ends_path(&last->instruction) && index + 1 < graph->blocks.count;
    if (jumps(last)) {
        uint64_t to = id_map_get(&graph->targets, (uint64_t)target_of(last));
        struct edge edge = {index, (uint32_t)to, target_of(last), FLOW_TAKEN, 0};
        if (to == NO_BLOCK) // it leads into the middle of an instruction
            edge = (struct edge){.from = index, .to = OUTSIDE};
        add_edge(graph, edge, goes_on ? TAKEN_ODDS : 1);
    } else if (!goes_on) {
        bool returns = last->instruction.operation == OPERATION_RETURN;
        add_edge(graph,
                 (struct edge){index, OUTSIDE, .kind = returns ? FLOW_RETURNS : FLOW_UNNAMED}, 1);
    }
    if (goes_on) {
        // To BOLT, a jump straight after a branch belongs to the branch's block.
        bool is_joined = !block[1].is_target && last[1].instruction.operation == OPERATION_JUMP;
        enum flow_kind kind = is_joined ? FLOW_UNNAMED : FLOW_FALLS;
        add_edge(graph, (struct edge){index, index + 1, last[1].offset, kind, 0}, 1);
    }
}

static void sum_edges(struct graph *graph) {
    vector_each (block, &graph->blocks)
        block->in = block->out = TINY;
    vector_each (edge, &graph->edges) {
        graph->blocks.items[edge->from].out += edge->rate;
        graph->blocks.items[edge->to].in += edge->rate;
    }
}

static void balance(struct graph *graph) {
    struct block *blocks = graph->blocks.items;
    for (int round = 0; round < ROUNDS; round++) {
        sum_edges(graph);
        vector_each (block, &graph->blocks) {
            double rate = (block->samples + STIFFNESS * (block->in + block->out) / 2) /
                          (block->instructions + STIFFNESS);
            block->in_factor = rate / block->in;
            block->out_factor = rate / block->out;
        }
        blocks[OUTSIDE].in_factor = blocks[OUTSIDE].out_factor = 1;
        vector_each (edge, &graph->edges) {
            double factor = sqrt(blocks[edge->from].out_factor * blocks[edge->to].in_factor);
            edge->rate = fmax(edge->rate * factor, TINY);
        }
    }
    sum_edges(graph);
}

static void report(const struct graph *graph, flow_branches *branches) {
    const struct block *blocks = graph->blocks.items;
    vector_each (edge, &graph->edges) {
        int64_t from = graph->steps.items[blocks[edge->from].last].offset;
        if (edge->kind != FLOW_UNNAMED)
            vector_push(branches, (struct flow_branch){edge->kind, from, edge->target, edge->rate});
    }
    vector_each (step, &graph->steps)
        if (step->instruction.operation == OPERATION_CALL && step->instruction.value)
            vector_push(branches, (struct flow_branch){FLOW_TAKEN, step->offset, target_of(step),
                                                       blocks[step->block].out});
}

void flow_infer(const uint8_t *code, size_t size, const struct id_map *samples,
                flow_branches *branches) {
    SCOPED(free_graph) struct graph graph = {0};
    if (!decode(&graph, code, size)) {
        vector_push(branches, (struct flow_branch){FLOW_ENTERS, 0, 0, 1});
        return;
    }
    find_blocks(&graph, samples);
    for (uint32_t index = 1; index < graph.blocks.count; index++)
        connect_block(&graph, index);
    if (samples->count)
        balance(&graph);
    report(&graph, branches);
}
