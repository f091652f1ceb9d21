// Built as the stand-in's libj9vm29.so, and stripped.
#include <stdint.h>

// It spins exactly as fast as the compiled methods do.
__attribute__((used)) static void interpret(uint64_t turns) {
    __asm__ volatile(".p2align 5\n1: imul %%rax, %%rax\n dec %0\n jnz 1b" : "+r"(turns) : : "rax");
}

// As in OpenJ9, the interpreter is entered through assembler that has no unwind table.
__asm__(".text\n.globl c_cInterpreter\n.type c_cInterpreter, @function\n"
        "c_cInterpreter: push %rbp\n mov %rsi, %rbp\n call interpret\n pop %rbp\n ret\n"
        ".size c_cInterpreter, . - c_cInterpreter\n");
