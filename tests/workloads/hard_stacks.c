// Stacks that are hard to follow. Tests build it with flags of their own.
//
// usage: hard_stacks SCENE CPU_MILLISECONDS PLACE
// PLACE is "main" or "thread", and may add "-fiber" or "-signal" for a stack of its own.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define MOVED __attribute__((noinline, section("moved")))

enum {
    HUGE_PAGE = 2 << 20,
    LARGE_FRAME = 300000,
    OWN_STACK = 256 << 10,
};

static volatile unsigned long sink;

static APART void leaf(void) {
    for (int turn = 0; turn < 100000; turn++)
        sink = sink * 3 + 1;
}

// Only the ends of the frame are ever touched.
static APART void large_frame(void) {
    volatile char frame[LARGE_FRAME];
    frame[0] = 1;
    leaf();
    sink += (unsigned long)frame[0];
}

// Most of the time in these two goes to prologues and epilogues.
static APART void tiny(void) {
    sink++;
}

static APART void brief(void) {
    tiny();
    sink++;
}

static APART void wide_leaf(void) {
    volatile char frame[2000];
    frame[0] = 1;
    for (int turn = 0; turn < 100000; turn++)
        sink = sink * 3 + (unsigned long)frame[0];
}

static APART void wide(void) {
    wide_leaf();
    sink++;
}

static APART void framed(void) {
    leaf();
    sink++;
}

static APART void descend(int depth) {
    volatile char frame[1000];
    frame[0] = 1;
    if (depth)
        descend(depth - 1);
    else
        leaf();
    sink += (unsigned long)frame[0];
}

static APART void uneven(void) {
    descend(150);
    leaf();
    sink++;
}

// It leaves the frame pointer alone, and its frame hides its return address from a short copy.
#ifndef __clang__
__attribute__((optimize("omit-frame-pointer")))
#endif
static APART void
frameless(void) {
    volatile char frame[2000];
    frame[0] = 1;
    framed();
    sink += (unsigned long)frame[0];
}

// Nothing here returns, so reading the code cannot tell where the return addresses are.
static APART void endless(void) {
    volatile char frame[200];
    for (frame[0] = 1;;)
        sink = sink * 3 + (unsigned long)frame[0];
}

// The linker may drop this, but leaves its rules in .debug_frame, at address 0.
void unused(void);
void unused(void) {
    __asm__(".skip 65536");
}

// The section fills one huge page.
__asm__(".pushsection moved, \"ax\"\n.balign 1 << 21\n.subsection 1\n.balign 1 << 21\n.popsection");
extern char __start_moved[];

static MOVED void moved_leaf(void) {
    for (int turn = 0; turn < 100000; turn++)
        sink = sink * 3 + 1;
}

static MOVED void moved_caller(void) {
    moved_leaf();
    sink++;
}

static void move_text(int change) {
    static char copy[HUGE_PAGE];
    memcpy(copy, __start_moved, HUGE_PAGE);
    copy[HUGE_PAGE - 1] = (char)(copy[HUGE_PAGE - 1] + change);
    char *text = mmap(__start_moved, HUGE_PAGE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (text == MAP_FAILED)
        abort();
    madvise(text, HUGE_PAGE, MADV_HUGEPAGE);
    memcpy(text, copy, HUGE_PAGE);
    __builtin___clear_cache(text, text + HUGE_PAGE);
    mprotect(text, HUGE_PAGE, PROT_READ | PROT_EXEC);
}

static void (*volatile scene)(void);

static APART void repeat(void) {
    while (scene)
        scene();
    sink++;
}

#ifdef __GLIBC__
static void in_fiber(void) {
    static ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = malloc(OWN_STACK), .ss_size = OWN_STACK};
    makecontext(&fiber, repeat, 0);
    setcontext(&fiber);
}
#endif

static void on_signal(int number) {
    repeat();
    sink += (unsigned long)number;
}

static void on_signal_stack(void) {
    sigaltstack(&(stack_t){.ss_sp = malloc(OWN_STACK), .ss_size = OWN_STACK}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

static APART void *run(void *place) {
#ifdef __GLIBC__
    if (strstr(place, "fiber"))
        in_fiber();
#endif
    if (strstr(place, "signal"))
        on_signal_stack();
    repeat();
    sink++;
    return NULL;
}

static void finish(int number) {
    (void)number;
    _exit(0);
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*function)(void);
    } scenes[] = {
        {"large", large_frame},  {"brief", brief},          {"wide", wide},
        {"framed", framed},      {"frameless", frameless},  {"endless", endless},
        {"moved", moved_caller}, {"changed", moved_caller}, {"uneven", uneven},
    };
    for (size_t index = 0; count == 4 && index < sizeof scenes / sizeof *scenes; index++)
        if (strcmp(arguments[1], scenes[index].name) == 0)
            scene = scenes[index].function;
    if (!scene)
        return 2;
    if (scene == moved_caller)
        move_text(strcmp(arguments[1], "changed") == 0);
    long milliseconds = strtol(arguments[2], NULL, 10);
    struct itimerval limit = {.it_value = {milliseconds / 1000, milliseconds % 1000 * 1000}};
    signal(SIGPROF, finish);
    setitimer(ITIMER_PROF, &limit, NULL);
    puts("ready");
    fflush(stdout);
    pthread_t thread;
    if (!strstr(arguments[3], "thread"))
        run(arguments[3]);
    else if (pthread_create(&thread, NULL, run, arguments[3]) == 0)
        pthread_join(thread, NULL);
    return 1;
}
