// The registers of each architecture, and which of them this build samples.
//
// Only this file asks the compiler what it builds for. Whatever reads machine code is built for
// both architectures, so that either can test it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WORD INT64_C(8)

// As DWARF numbers them.
enum {
    X86_AX = 0,
    X86_BX = 3,
    X86_FP = 6,
    X86_SP = 7,
    X86_R13 = 13,
    X86_PC = 16,

    ARM64_FP = 29,
    ARM64_LINK = 30,
    ARM64_SP = 31,
    ARM64_PC = 32,

    REGISTER_ZERO, // the base of a constant
    REGISTER_NONE,
};

#if defined(__x86_64__)

enum {
    REGISTER_FP = X86_FP,
    REGISTER_SP = X86_SP,
    REGISTER_PC = X86_PC,
    REGISTER_RETURN = X86_PC, // where an unwind table has the return address
};

#define FOR_THIS_MACHINE(x86, arm64) (x86)

static inline uint64_t without_signature(uint64_t address) {
    return address;
}

#elif defined(__aarch64__)

enum {
    REGISTER_FP = ARM64_FP,
    REGISTER_SP = ARM64_SP,
    REGISTER_PC = ARM64_PC,
    REGISTER_RETURN = ARM64_LINK,
};

#define FOR_THIS_MACHINE(x86, arm64) (arm64)

// Pointer authentication signs return addresses in bits that depend on the kernel's address size.
// XPACLRI clears just those, and does nothing on a processor that cannot sign.
static inline uint64_t without_signature(uint64_t address) {
    register uint64_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link));
    return link;
}

#else
#error "jitprof runs on x86-64 and arm64"
#endif

enum {
    REGISTER_COUNT = REGISTER_PC + 1
};

// A call leaves its return address in a register, not on the stack.
#define HAS_LINK_REGISTER FOR_THIS_MACHINE(false, true)

// Masks in perf's numbering: for a stack copy, and for a chain of frame pointers.
#define SAMPLED_REGISTERS FOR_THIS_MACHINE(UINT64_C(0xff01ff), UINT64_C(0x1ffffffff))
#define CHAIN_REGISTERS FOR_THIS_MACHINE(SAMPLED_REGISTERS, UINT64_C(1) << ARM64_LINK)
