#include "standin.h"

#define SPIN(turns)                                                                                \
    __asm__ volatile(".p2align 5\n1: imul %%rax, %%rax\n dec %0\n jnz 1b" : "+r"(turns) : : "rax")

void bytecodeLoopCompressed(uint64_t turns) {
    SPIN(turns);
}

// As in OpenJ9, the interpreter is entered through assembler that has no unwind table.
__asm__(".text\n.globl c_cInterpreter\n.type c_cInterpreter, @function\n"
        "c_cInterpreter: push %rbp\n mov %rsp, %rbp\n mov %rsi, %rbp\n"
        "call bytecodeLoopCompressed@PLT\n pop %rbp\n ret\n"
        ".size c_cInterpreter, . - c_cInterpreter\n");

// A helper that runs on the Java stack. While it spins, the top of that stack holds a stale
// return address.
__asm__(".text\n.globl jitHelperGlue\n.type jitHelperGlue, @function\n"
        "jitHelperGlue: call 2f\n"
        "2: .p2align 5\n1: imul %rax, %rax\n dec %rdi\n jnz 1b\n"
        "lea 3f(%rip), %rax\n jmp *%rax\n3: add $8, %rsp\n ret\n"
        ".size jitHelperGlue, . - jitHelperGlue\n");

__attribute__((noipa)) static void scanObjects(uint64_t turns) {
    SPIN(turns);
}

void collectGarbage(uint64_t turns) {
    scanObjects(turns);
    __asm__ volatile(""); // no tail call
}
