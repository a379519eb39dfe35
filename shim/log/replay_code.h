/*
 * Assembler macros for code that only replay runs. It must have no conditional branch, which is all
 * that rr counts. Its system calls use the stub in rr's page that replay executes and does not
 * compare.
 */
#pragma once

#define STRINGIFY(text) #text
/* Makes the C macro `name` available to the assembler as .Lname. */
#define CONSTANT(name) ".set .L" #name ", " STRINGIFY(name) "\n"

/* jump_if overwrites r10 and r11, and replay_syscall rax, rcx and r11. */
#define REPLAY_CODE_MACROS                                                                         \
    ".macro jump_if condition, target\n"                                                           \
    "  lea .Lnot_taken\\@(%rip), %r10; lea \\target(%rip), %r11\n"                                 \
    "  cmov\\condition %r11, %r10; jmp *%r10\n"                                                    \
    ".Lnot_taken\\@:\n"                                                                            \
    ".endm\n"                                                                                      \
    ".macro replay_syscall number\n"                                                               \
    "  mov \\number, %eax; mov $0x70000009, %ecx; call *%rcx\n"                                    \
    ".endm\n"
