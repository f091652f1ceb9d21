// Single-steps a child through some branchy work, and prints the address of each instruction run.
#include <elf.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "parts.h"

static volatile uint64_t sink;

SEPARATE uint64_t never_called(uint64_t state) {
    for (int turn = 0; turn < 9; turn++)
        sink = state = next_state(state);
    return state;
}

static SEPARATE uint64_t choose(uint64_t state) {
    switch (state >> 61) {
    case 0:
        return state ^ sink;
    case 1:
        return state / (sink | 3);
    case 2:
        return state + sink * 7;
    case 3:
        return state - sink;
    case 4:
        return state * sink + 1;
    default:
        return state + 5;
    }
}

static SEPARATE uint64_t descend(uint64_t state, int depth) {
    if (depth > 0)
        sink = descend(next_state(state), depth - 1);
    return state;
}

static SEPARATE void work(void) {
    uint64_t state = 1;
    for (int turn = 0; turn < 200; turn++) {
        state = next_state(state);
        // The compiler is told the opposite of the truth.
        if (__builtin_expect((state >> 60) != 0, 0))
            sink = choose(state) / (sink | 1);
        else
            sink = descend(state, 3) / (sink | 1);
        if (state == 0)
            sink = never_called(state) / (sink | 1);
    }
}

int main(void) {
    pid_t child = fork();
    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0)
            _exit(1);
        raise(SIGSTOP);
        work();
        _exit(0);
    }
    int status = 1;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        struct user_regs_struct registers = {0};
        ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
#ifdef __x86_64__
        printf("%llx\n", registers.rip);
#else
        printf("%llx\n", registers.pc);
#endif
        ptrace(PTRACE_SINGLESTEP, child, NULL, NULL);
    }
    return status != 0;
}
