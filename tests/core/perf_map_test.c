#include "support.h"

#include <inttypes.h>

#include "base/io.h"
#include "base/memory.h"
#include "runtime/dotnet/csharp_name.h"
#include "runtime/java_name.h"
#include "runtime/runtime.h"

extern const struct runtime hotspot_runtime;

static const struct symbol defaults = {.pid = 7, .since = 1, .settled = 2, .until = 3};

// What a runtime writes, then name|kind|tier|module|file|line.
static const char *const spellings[][2] = {
    {"BurnCPU.main([Ljava/lang/String;)V_hot", "BurnCPU.main(String[])|jit|hot|||0"},
    {"a/B.is_cold(J[[ILa/B$C;)[La/B;_very-hot_fsd",
     "a.B.is_cold(long, int[][], B$C)|jit|very-hot_fsd|||0"},
    {"JIT virtual thunk", "[JIT virtual thunk]|stub||||0"},
    {"void BurnCPU.main(java.lang.String[])", "BurnCPU.main(String[])|jit||||0"},
    {"void a.B$$Lambda/0x0d15.<init>(long, a.C$D)",
     "a.B$$Lambda/0x0d15.<init>(long, C$D)|jit||||0"},
    {"Ljava/util/HashMap;::put", "java.util.HashMap.put|jit||||0"},
    {"java.util.HashMap::put", "java.util.HashMap.put|jit||||0"},
    {"La/B;::f->La/C;::g", "a.B.f|jit||||0"},
    {"Lpkg/C;m(I)V", "pkg.C.m(int)|jit||||0"},
    {"La/B$$Lambda.0x0d15;run()V", "a.B$$Lambda/0x0d15.run()|jit||||0"},
    {"List.add(La/B;)V_warm", "List.add(B)|jit|warm|||0"},
    {"Interpreter", "[Interpreter]|stub||||0"},
    {"StubRoutines (1)", "[StubRoutines (1)]|stub||||0"},
    {"JS:*heavy /app/burn.js:3:15", "heavy (burn.js:3)|jit|optimized||/app/burn.js|3"},
    {"JS:+'heavy /app/burn.js:3:15", "heavy (burn.js:3)|jit|maglev||/app/burn.js|3"},
    {"LazyCompile:~heavy /app/burn.js:3",
     "heavy (burn.js:3)|interpreted|interpreted||/app/burn.js|3"},
    {"JS:^ /my app/index.js:3:64",
     "<anonymous> (my app/index.js:3:64)|jit|baseline||/my app/index.js|3"},
    {"JS:*get x node:fs:2:14", "get x (node:fs:2)|jit|optimized||node:fs|2"},
    {"JS:*e /min.js:1:9000", "e (min.js:1:9000)|jit|optimized||/min.js|1"},
    {"JS:^ev :1:13", "ev (eval:1)|jit|baseline|||1"},
    {"BytecodeHandler:Wide", "[BytecodeHandler:Wide]|stub||||0"},
    {"RegExp:a b.c(d)", "RegExp:a b.c(d)|jit||||0"},
    {"bool [Lib] System.Span::Has(char&,native int,uint8[])[OptimizedTier1]",
     "System.Span.Has(ref char, nint, byte[])|jit|OptimizedTier1|Lib||0"},
    {"instance class [R]A.B [App] N.Map`2+Node[System.__Canon,System.Int32]::.ctor("
     "class [R]N.Pair`2<!0,int64>,N.Mode /* MT: 0x7F */,float64[0...,0...])[QuickJitted]",
     "N.Map.Node<__Canon, int>..ctor(Pair<T, long>, Mode, double[,])|jit|QuickJitted|App||0"},
    {"int32 [Con] dynamicClass::IL_STUB_PInvoke(int32)[Optimized]",
     "[IL_STUB_PInvoke]|stub|Optimized|Con||0"},
    {"N.Mode /* MT: 0x7F */ [App] N.A::Get()[Optimized]", "N.A.Get()|jit|Optimized|App||0"},
    {"instance bool [App] N.A+<All>d__1::MoveNext()[Optimized]",
     "N.A.All(...) [iterator]|jit|Optimized|App||0"},
    {"stub<996> GenerateResolveStub<x>", "[GenerateResolveStub<x>]|stub||||0"},
    {"[ambiguous]", "[ambiguous]|unknown||||0"},
    {"py::f:/app/a.py", "py::f:/app/a.py|jit||||0"},
    {"void Script::run(int)", "void Script::run(int)|jit||||0"},
    {"(a b)", "(a b)|jit||||0"},
};

static void describe(void *text, const struct symbol *symbol) {
    assert_true(symbol->pid == 7 && symbol->since == 1 && symbol->settled == 2 &&
                symbol->until == 3);
    assert_true(symbol->start < symbol->end && *symbol->name);
    buffer_printf(text, "%" PRIx64 "-%" PRIx64 " %s|%s|%s|%s|%s|%" PRIu32 "\n", symbol->start,
                  symbol->end, symbol->name, symbol_kind_name(symbol->kind), symbol->tier,
                  symbol->module, symbol->file, symbol->line);
}

// Describes the map's symbols, and checks that the size of the pieces makes no difference.
static struct perf_map_parser parse(const char *bytes, size_t size, struct buffer *symbols) {
    struct perf_map_parser whole = {.name.dialect = runtime_dialect(NULL)}, pieces = whole;
    SCOPED(buffer_free) struct buffer again = {0};
    symbols->size = 0;
    perf_map_feed(&whole, bytes, size, &defaults, (struct symbol_sink){describe, symbols});
    uint64_t seed = size;
    for (size_t at = 0, step; at < size; at += step) {
        step = 1 + random_below(&seed, size - at < 40 ? size - at : 40);
        perf_map_feed(&pieces, bytes + at, step, &defaults, (struct symbol_sink){describe, &again});
    }
    assert_string_equal(buffer_text(symbols), buffer_text(&again));
    assert_int_equal(whole.bad_lines, pieces.bad_lines);
    assert_true(whole.line.capacity < 1 << 17);
    perf_map_parser_free(&whole);
    perf_map_parser_free(&pieces);
    return whole;
}

TEST(each_runtime_is_respelled_for_reports) {
    SCOPED(buffer_free) struct buffer map = {0}, expected = {0}, symbols = {0};
    for (size_t at = 0; at < COUNT_OF(spellings); at++) {
        map.size = expected.size = 0;
        buffer_printf(&map, "10 8 %s\n", spellings[at][0]);
        buffer_printf(&expected, "10-18 %s\n", spellings[at][1]);
        parse(map.bytes, map.size, &symbols);
        assert_string_equal(buffer_text(&symbols), buffer_text(&expected));
    }
}

TEST(ordinary_variations_are_read_and_bad_lines_counted) {
    static const char map[] = "\xef\xbb\xbf"
                              "0x1A 0X2 a b\r\n\n \r\n  1b\t\tF\tc \r\0\0"
                              "20 1 d\n"
                              "30 0 empty\n40 1\nxyz 1 e\n50 1 f\0g\n60 1 unfinished";
    SCOPED(buffer_free) struct buffer symbols = {0};
    struct perf_map_parser counts = parse(map, sizeof map - 1, &symbols);
    assert_string_equal(symbols.bytes, "1a-1c a b|jit||||0\n1b-2a c|jit||||0\n20-21 d|jit||||0\n");
    assert_int_equal(counts.records, 4);
    assert_int_equal(counts.bad_lines, 3);
}

TEST(all_but_methods_are_stubs_in_hotspot_and_finishing_takes_the_last_line) {
    static const char map[] = "1 1 _new_array_Java\n2 1 void A.f()";
    SCOPED(buffer_free) struct buffer symbols = {0};
    SCOPED(perf_map_parser_free)
    struct perf_map_parser parser = {.name.dialect = runtime_dialect(&hotspot_runtime)};
    perf_map_feed(&parser, map, strlen(map), &defaults, (struct symbol_sink){describe, &symbols});
    assert_int_equal(parser.records, 1);
    perf_map_finish(&parser, &defaults, (struct symbol_sink){describe, &symbols});
    assert_string_equal(symbols.bytes, "1-2 [_new_array_Java]|stub||||0\n2-3 A.f()|jit||||0\n");
}

TEST(records_that_openj9_glued_together_are_split) {
    SCOPED(buffer_free) struct buffer map = {0}, expected = {0}, symbols = {0};
    for (unsigned at = 1; at <= 300; at++) {
        buffer_printf(&map, "%016X 1 a/B.f(IL%0700d", at, 0);
        map.size = (size_t)at * 639;
        buffer_printf(&expected, "%x-%x a.B.f(int, ...|jit||||0\n", at, at + 1);
    }
    buffer_append_text(&map, "0000000000001000 1C a/B.g()V_warm\n");
    buffer_append_text(&expected, "1000-101c a.B.g()|jit|warm|||0\n");
    parse(map.bytes, map.size, &symbols);
    assert_string_equal(symbols.bytes, buffer_text(&expected));
}

TEST(an_endless_name_is_cut_and_the_next_line_read) {
    SCOPED(buffer_free) struct buffer map = {0}, symbols = {0};
    buffer_printf(&map, "1 1 %0300000d\n2 1 next\n", 0);
    parse(map.bytes, map.size, &symbols);
    assert_non_null(strstr(symbols.bytes, "000...|jit||||0\n2-3 next|"));
}

TEST(damaged_names_are_survived) {
    SCOPED(buffer_free) struct buffer map = {0}, symbols = {0};
    static const char punctuation[] = " ()[]<>:;,./`&L";
    uint64_t seed = 1;
    for (size_t round = 0; round < 30000; round++) {
        map.size = 0;
        buffer_printf(&map, "10 8 %s", spellings[round % COUNT_OF(spellings)][0]);
        random_damage(&seed, map.bytes, map.size, round % 4 == 0);
        for (uint64_t left = random_below(&seed, 4); left; left--)
            map.bytes[random_below(&seed, map.size)] =
                punctuation[random_below(&seed, sizeof punctuation - 1)];
        map.size -= random_below(&seed, 2) * random_below(&seed, map.size);
        buffer_append_char(&map, '\n');
        parse(map.bytes, map.size, &symbols);
    }
}

TEST(public_maps_have_their_known_counts) {
    static const struct {
        const char *path;
        uint64_t records, bad_lines;
    } maps[] = {{"perfmap/dotnet.map", 2268, 0},
                {"perfmap/dotnet-bad-lines.map", 2, 3},
                {"perfmap/nodejs.map", 28, 0},
                {"perfmap/nodejs-no-address.map", 2, 1},
                // 1,173 lines, four of which have a record glued to a cut one.
                {"perfmap/openj9.map", 1177, 0}};
    for (size_t at = 0; at < COUNT_OF(maps); at++) {
        SCOPED_FD int fd = open_public_data(maps[at].path);
        SCOPED(buffer_free) struct buffer map = {0}, symbols = {0};
        assert_ok(io_read_all(fd, 1 << 20, &map));
        struct perf_map_parser counts = parse(map.bytes, map.size, &symbols);
        assert_int_equal(counts.records, maps[at].records);
        assert_int_equal(counts.bad_lines, maps[at].bad_lines);
        assert_null(strstr(symbols.bytes, "::"));
    }
}

TEST(names_can_be_built_from_their_parts) {
    SCOPED(buffer_free) struct buffer name = {0};
    assert_non_null(java_name_append(&name, span_of("a/B$$Lambda+0x01"),
                                     span_of("f\xed\xa0\xbd\xed\xb8\x80"), span_of("(Z)V")));
    assert_string_equal(buffer_text(&name), "a.B$$Lambda/0x01.f\xf0\x9f\x98\x80(boolean)");
    name.size = 0;
    csharp_name_append(&name, span_of("N.List`1[System.String]"), span_of("<Add>b__0"),
                       span_of("instance void  (value class N.Point&,unsigned int8*)"));
    assert_string_equal(buffer_text(&name), "N.List<string>.Add.lambda#0(ref Point, byte*)");
}

static void what_the_csharp_compiler_made_is_named_after_its_source(void **state) {
    (void)state;
    static const char *const cases[][4] = {
        {"N.A+<Get>d__2", "MoveNext", "instance void  ()", "N.A.Get(...) [async]"},
        {"N.A+<All>d__12", "MoveNext", "instance bool  ()", "N.A.All(...) [iterator]"},
        {"N.A`1+<Get>d__2`1[N.Pair`2[System.Int32,N.B],System.Byte]", "MoveNext", "void  ()",
         "N.A<Pair<int, B>>.Get(...) [async]"},
        {"N.A+<Get>d__2`1[System.Byte]", "MoveNext", "void  ()", "N.A.Get(...) [async]"},
        {"N.A+<N-IBag<T>-All>d__3", "MoveNext", "bool  ()", "N.A.N.IBag<T>.All(...) [iterator]"},
        {"N.A+<N-IMap<K\\,V>-All>d__3", "MoveNext", "bool  ()",
         "N.A.N.IMap<K,V>.All(...) [iterator]"},
        {"N.A+<>c", "<Run>b__3_1", "bool  (class N.B/Row)", "N.A.Run.lambda#1(Row)"},
        {"N.A+<>c__DisplayClass3_0", "<.ctor>b__12", "void  ()", "N.A..ctor.lambda#12()"},
        {"N.A+<>c+<<Run>b__3_1>d", "MoveNext", "void  ()", "N.A.Run.lambda#1(...) [async]"},
        {"N.A", "<Run>g__Add_up|3_0", "void  (int32,value class <>c__DisplayClass3_0&)",
         "N.A.Run.Add_up(int)"},
        {"N.A+<<Run>g__Wait|3_0>d", "MoveNext", "void  ()", "N.A.Run.Wait(...) [async]"},
        {"Program+<>c", "<<Main>$>b__0_2", "void  ()", "Program.Main.lambda#2()"},
        {"Program+<<Main>$>d__0", "MoveNext", "void  ()", "Program.Main(...) [async]"},
        {"Program", "<Main>$", "void  (class System.String[])", "Program.Main(string[])"},
        {"N.A+Cursor", "MoveNext", "instance bool  ()", "N.A.Cursor.MoveNext()"},
        {"N.A+<All>d__12", ".ctor", "void  (int32)", "N.A.<All>d__12..ctor(int)"},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        SCOPED(buffer_free) struct buffer name = {0};
        csharp_name_append(&name, span_of(cases[at][0]), span_of(cases[at][1]),
                           span_of(cases[at][2]));
        assert_string_equal(buffer_text(&name), cases[at][3]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_runtime_is_respelled_for_reports),
        cmocka_unit_test(ordinary_variations_are_read_and_bad_lines_counted),
        cmocka_unit_test(all_but_methods_are_stubs_in_hotspot_and_finishing_takes_the_last_line),
        cmocka_unit_test(records_that_openj9_glued_together_are_split),
        cmocka_unit_test(an_endless_name_is_cut_and_the_next_line_read),
        cmocka_unit_test(damaged_names_are_survived),
        cmocka_unit_test(public_maps_have_their_known_counts),
        cmocka_unit_test(names_can_be_built_from_their_parts),
        cmocka_unit_test(what_the_csharp_compiler_made_is_named_after_its_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
