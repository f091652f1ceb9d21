// The functions of OpenJ9's `struct jit_dialect`.
#pragma once

#include "symbols/jit_name.h"

bool openj9_name_parse(struct jit_name *parsed, const char *text, struct jit_name_hints hints);
size_t openj9_measure_cut_record(const char *line, size_t size, bool is_last);
