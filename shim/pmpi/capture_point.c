/* The code that copies memory in a replay. A recording runs only its first instruction. */
#include "shim/pmpi/capture_point.h"

#include <errno.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "shim/log/replay_code.h"

#define STATE_OUTPUT_PATH 32
#define STATE_MOMENT 64
#define ENTRY_ADDRESS 8
#define ENTRY_STRIDE 16
#define ENTRY_RUN_SIZE 24
#define ENTRY_COUNT 28
#define ENTRY_SIZE 32

_Static_assert(offsetof(struct capture_state, output_path) == STATE_OUTPUT_PATH &&
                   offsetof(struct capture_state, moment) == STATE_MOMENT &&
                   sizeof(struct capture_state) == STATE_MOMENT + sizeof(uint64_t),
               "the layout of struct capture_state");
_Static_assert(offsetof(struct capture_entry, address) == ENTRY_ADDRESS &&
                   offsetof(struct capture_entry, stride) == ENTRY_STRIDE &&
                   offsetof(struct capture_entry, size) == ENTRY_RUN_SIZE &&
                   offsetof(struct capture_entry, count) == ENTRY_COUNT &&
                   sizeof(struct capture_entry) == ENTRY_SIZE,
               "the layout of struct capture_entry");

/* It has its own stack, and restores every register and flag. rbx points to the current entry. */
/* clang-format off */
__asm__(REPLAY_CODE_MACROS
        CONSTANT(STATE_OUTPUT_PATH) CONSTANT(STATE_MOMENT) CONSTANT(ENTRY_ADDRESS)
        CONSTANT(ENTRY_STRIDE) CONSTANT(ENTRY_RUN_SIZE) CONSTANT(ENTRY_COUNT) CONSTANT(ENTRY_SIZE)
        CONSTANT(CAPTURE_BATCH_SIZE) CONSTANT(SYS_open) CONSTANT(SYS_read) CONSTANT(SYS_write)
        CONSTANT(EINTR)
        ".set .LO_RDONLY, 0; .set .LO_WRONLY, 1; .set .LERESTARTSYS, 512\n"
        ".set .LFLUSH_SIZE, 65536; .set .LMAX_COPY_SIZE, 16384\n"

        ".pushsection .bss\n"
        ".balign 8\n"
        ".globl " CAPTURE_STATE_SYMBOL "; .type " CAPTURE_STATE_SYMBOL ", @object\n"
        CAPTURE_STATE_SYMBOL ": .Lstate: .skip .LSTATE_MOMENT + 8\n"
        ".size " CAPTURE_STATE_SYMBOL ", . - .Lstate\n"
        ".skip 256; .Lsaved_rsp: .skip 8\n"
        ".Lplan_fd: .skip 4; .Loutput_fd: .skip 4\n"
        ".Lplan_offset: .skip 8; .Loutput_size: .skip 8\n"
        ".Lplan: .skip .LCAPTURE_BATCH_SIZE\n"
        ".Loutput: .skip .LFLUSH_SIZE + .LMAX_COPY_SIZE\n"
        ".popsection\n"

        ".pushsection .text\n"
        ".globl pass_capture_point; .hidden pass_capture_point\n"
        ".globl " CAPTURE_POINT_SYMBOL "; .type " CAPTURE_POINT_SYMBOL ", @function\n"
        CAPTURE_POINT_SYMBOL ": pass_capture_point: .cfi_startproc\n"
        "  ret\n"
        ".cfi_endproc\n"
        ".size " CAPTURE_POINT_SYMBOL ", . - pass_capture_point\n"
        "  mov %rsp, .Lsaved_rsp(%rip); lea .Lsaved_rsp(%rip), %rsp\n"
        "  push %rax; seto %al; lahf\n"
        "  .irp register, rax, rbx, rcx, rdx, rsi, rdi, r8, r10, r11\n"
        "    push %\\register\n"
        "  .endr\n"
        "  mov %rdi, .Lstate + .LSTATE_MOMENT(%rip)\n"

        ".Lnext_entry:\n"
        "  lea .Lplan(%rip), %rbx; add .Lplan_offset(%rip), %rbx\n"
        "  cmpl $0, .LENTRY_COUNT(%rbx); jump_if e, .Lnext_batch\n"
        "  mov .Lstate + .LSTATE_MOMENT(%rip), %rax; cmp (%rbx), %rax; jump_if b, .Lreturn\n"
        "  addq $.LENTRY_SIZE, .Lplan_offset(%rip)\n"
        ".Lnext_run:\n"
        "  mov .LENTRY_RUN_SIZE(%rbx), %ecx; cmp $.LMAX_COPY_SIZE, %ecx; jump_if a, .Llarge_run\n"
        "  lea .Loutput(%rip), %rdi; add .Loutput_size(%rip), %rdi; add %rcx, .Loutput_size(%rip)\n"
        "  mov .LENTRY_ADDRESS(%rbx), %rsi; rep movsb\n"
        "  cmpq $.LFLUSH_SIZE, .Loutput_size(%rip); jump_if b, .Lrun_done\n"
        "  call .Lflush; jmp .Lrun_done\n"
        ".Llarge_run:\n"
        "  call .Lflush\n"
        "  mov .LENTRY_ADDRESS(%rbx), %rsi; mov .LENTRY_RUN_SIZE(%rbx), %edx; call .Lwrite\n"
        ".Lrun_done:\n"
        "  mov .LENTRY_STRIDE(%rbx), %rax; add %rax, .LENTRY_ADDRESS(%rbx)\n"
        "  decl .LENTRY_COUNT(%rbx); jump_if nz, .Lnext_run\n"
        "  jmp .Lnext_entry\n"

        ".Lnext_batch:\n"
        "  cmpl $0, .Loutput_fd(%rip); jump_if ne, .Lopened\n"
        "  lea .Lstate(%rip), %rdi; mov $.LO_RDONLY, %esi; replay_syscall $.LSYS_open\n"
        "  mov %eax, .Lplan_fd(%rip); add $.LSTATE_OUTPUT_PATH, %rdi\n"
        "  mov $.LO_WRONLY, %esi; replay_syscall $.LSYS_open; mov %eax, .Loutput_fd(%rip)\n"
        ".Lopened:\n"
        "  call .Lflush\n"
        "  mov .Lplan_fd(%rip), %edi; lea .Lplan(%rip), %rsi; mov $.LCAPTURE_BATCH_SIZE, %edx\n"
        "  mov $.LSYS_read, %r8d; call .Ltransfer\n"
        "  movq $0, .Lplan_offset(%rip); jmp .Lnext_entry\n"

        ".Lreturn:\n"
        "  .irp register, r11, r10, r8, rdi, rsi, rdx, rcx, rbx, rax\n"
        "    pop %\\register\n"
        "  .endr\n"
        "  add $0x7f, %al; sahf; pop %rax; pop %rsp; ret\n"

        ".Lflush:\n"
        "  lea .Loutput(%rip), %rsi; mov .Loutput_size(%rip), %rdx; movq $0, .Loutput_size(%rip)\n"
        ".Lwrite:\n"
        "  mov .Loutput_fd(%rip), %edi; mov $.LSYS_write, %r8d\n"
        /* Repeats system call r8 on descriptor rdi for rdx bytes at rsi. A failure ends the replay. */
        ".Ltransfer:\n"
        "  test %rdx, %rdx; jump_if z, .Ltransferred\n"
        "  replay_syscall %r8d\n"
        "  cmp $-.LEINTR, %rax; jump_if e, .Ltransfer\n"
        "  cmp $-.LERESTARTSYS, %rax; jump_if le, .Ltransfer\n"
        "  add %rax, %rsi; sub %rax, %rdx; test %rax, %rax; jump_if g, .Ltransfer\n"
        "  ud2\n"
        ".Ltransferred:\n"
        "  ret\n"
        ".popsection");
/* clang-format on */
