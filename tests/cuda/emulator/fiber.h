// A function on a stack of its own, which runs until it switches to another.
#pragma once
#include <ucontext.h>

#include "kernel_api.h"

namespace emulator {

#ifdef __x86_64__
// Pushes the registers that a call must keep, changes stacks, and pops them.
__attribute__((naked, noipa)) static void switch_stacks(void** /* saved */, void* /* next */) {
    asm("push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");
}

struct Fiber {
    void* stack_pointer;

    // The stack ends on a multiple of 16 bytes, and `function` never returns.
    void prepare(char* stack, Size bytes, void (*function)()) {
        const auto return_address = reinterpret_cast<void (**)()>(stack + bytes) - 2;
        *return_address = function;
        stack_pointer = return_address - 6;
    }

    void switch_to(Fiber& next) { switch_stacks(&stack_pointer, next.stack_pointer); }
};
#else
// This form costs a system call for each switch.
struct Fiber {
    ucontext_t context;

    void prepare(char* stack, Size bytes, void (*function)()) {
        getcontext(&context);
        context.uc_stack = {stack, 0, bytes};
        makecontext(&context, function, 0);
    }

    void switch_to(Fiber& next) { swapcontext(&context, &next.context); }
};
#endif

}  // namespace emulator
