#include "bind/symbols.h"

#include "symbols/perf_map_writer.h"
#include "symbols/tsv.h"

static void release(void *state) {
    struct symbol_table **table = state;
    if (*table)
        symbol_table_free(*table);
}

static const struct bind_class table_class;

struct symbol_table *bind_check_symbol_table(lua_State *L, int index) {
    return *(struct symbol_table **)bind_check_handle(L, index, &table_class);
}

static int load(lua_State *L) {
    struct symbol_table *table = bind_check_symbol_table(L, 1);
    bind_try(L, tsv_read(bind_check_fd(L, 2), symbol_table_sink(table)));
    return 0;
}

static int write_hits(lua_State *L) {
    const struct symbol_table *table = bind_check_symbol_table(L, 1);
    struct tsv_writer writer = {.fd = bind_check_fd(L, 2)};
    tsv_writer_add_header(&writer);
    symbol_table_each_hit(table, tsv_writer_sink(&writer));
    struct error *error = tsv_writer_flush(&writer);
    tsv_writer_free(&writer);
    bind_try(L, error);
    return 0;
}

static int write_perf_maps(lua_State *L) {
    const struct symbol_table *table = bind_check_symbol_table(L, 1);
    bind_try(L, perf_map_write_all(table, bind_check_fd(L, 2)));
    return 0;
}

static const luaL_Reg methods[] = {
    {"load", load}, {"write_hits", write_hits}, {"write_perf_maps", write_perf_maps}, {0}};
static const struct bind_class table_class = {"SymbolTable", sizeof(struct symbol_table *), methods,
                                              release};

static int new_table(lua_State *L) {
    struct symbol_table **table = bind_new_handle(L, &table_class);
    *table = symbol_table_new();
    return 1;
}

const luaL_Reg bind_symbols_module[] = {{"new_table", new_table}, {0}};
