// The time-aware table: which name did this address have in this process at this moment?
#pragma once

#include <stddef.h>

#include "base/interner.h"
#include "symbols/symbol.h"

struct symbol_table;

struct symbol_query {
    uint32_t pid;
    uint64_t address, time;
    uint64_t not_before; // symbols that settled earlier belong to an earlier process or mapping
    bool in_elf;         // true sees only SYMBOL_NATIVE, then SYMBOL_UNKNOWN with a module
};

// The result of a query. See symbol.h for `since`, `settled` and `until`.
//
// Among the live symbols that cover the address, the one that settled last before the query's time
// wins. A tie goes to the one added last. A symbol that may have arrived, but has not settled, wins
// only if there is no other. Otherwise it is a rival, if its name differs. Compiled code with no
// timestamp also has a rival if a SYMBOL_CODE_FREED lies between the query's time and each time
// that the code was seen.
struct symbol_match {
    const struct symbol *symbol; // NULL when nothing covers the address
    const struct symbol *rival;  // not NULL when the address is ambiguous
    uint64_t valid_until;        // the answer stays the same until just before this time
    uint64_t start, end;         // the answer is the same for every address in this range
    size_t number;               // of `symbol`, below the table's count
};

struct symbol_table *symbol_table_new(void);
void symbol_table_free(struct symbol_table *table);

// Copies the symbol. Its strings are interned, so equal names are equal pointers and none is NULL.
void symbol_table_add(struct symbol_table *table, const struct symbol *symbol);
struct symbol_sink symbol_table_sink(struct symbol_table *table);

struct shared_interner *symbol_table_texts(const struct symbol_table *table);

size_t symbol_table_count(const struct symbol_table *table);

bool symbol_table_has_jit_code(const struct symbol_table *table, uint32_t pid);

// Marks what it returns as hit. The pointers last until the table's next search.
struct symbol_match symbol_table_find(struct symbol_table *table, const struct symbol_query *query);

// Sends on every symbol that was hit, each process's in the order added, so that a table of only
// those gives the same answers.
void symbol_table_each_hit(const struct symbol_table *table, struct symbol_sink sink);

// Sends on every symbol that was found with a rival.
void symbol_table_each_doubted(const struct symbol_table *table, struct symbol_sink sink);
