/* The trampolines, and the code that only replay runs. */
#include "shim/log/trampoline.h"

#include <sys/syscall.h>

#include "common/output_format.h"
#include "shim/libc.h"
#include "shim/log/log_file.h"
#include "shim/log/replay_code.h"

#define RECEIVE_TARGET 0
#define SEND_TARGET 8
#define RESTORED_SIZE 32
#define MESSAGE_LENGTH 40
#define RECONNECTS 44
#define BROKER 48
#define MESSAGE 158

#define ASSERT_OFFSET(member, offset)                                                              \
    _Static_assert(offsetof(struct trampoline_page, member) == offset, #member)
ASSERT_OFFSET(receive_target, RECEIVE_TARGET);
ASSERT_OFFSET(send_target, SEND_TARGET);
ASSERT_OFFSET(restored_size, RESTORED_SIZE);
ASSERT_OFFSET(message_length, MESSAGE_LENGTH);
ASSERT_OFFSET(reconnects, RECONNECTS);
ASSERT_OFFSET(broker, BROKER);
ASSERT_OFFSET(message, MESSAGE);

#pragma GCC visibility push(hidden)
void jump_to_receive(void *page, void *buffer, size_t size, const char *restored, uint64_t offset);
void jump_to_send(void *page, const void *records, size_t size);
extern const char return_to_caller[], receive_in_replay[], send_in_replay[];
extern const char *echo_target;
#pragma GCC visibility pop

/*
 * The replay-only code leaves the program's stack as it was, and reaches return_to_caller with the
 * recording's registers and flags.
 */
/* clang-format off */
__asm__(CONSTANT(RECEIVE_TARGET) CONSTANT(SEND_TARGET) CONSTANT(RESTORED_SIZE)
        CONSTANT(MESSAGE_LENGTH) CONSTANT(BROKER) CONSTANT(MESSAGE)
        CONSTANT(SYS_socket) CONSTANT(SYS_connect) CONSTANT(SYS_sendto) CONSTANT(SYS_recvfrom)
        CONSTANT(SYS_write) CONSTANT(SYS_close) CONSTANT(EINTR) CONSTANT(EAGAIN)
        CONSTANT(RECONNECTS)
        ".set .LAF_UNIX, 1; .set .LSOCK_STREAM, 1; .set .LMSG_NOSIGNAL, 0x4000\n"
        ".set .LMSG_DONTWAIT, 0x40; .set .LERESTARTSYS, 512; .set .LSTACK_WORDS, 24\n"
        ".pushsection .bss\n"
        ".balign 8; replay_stack: .skip 8 * .LSTACK_WORDS; saved_rsp: .skip 8; broker_fd: .skip 4\n"
        ".balign 8; echo_target: .skip 8\n"
        ".popsection\n"

        REPLAY_CODE_MACROS
        ".macro save_registers\n"
        "  mov %rsp, saved_rsp(%rip); lea saved_rsp(%rip), %rsp\n"
        "  .irp register, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13\n"
        "    push %\\register\n"
        "  .endr\n"
        "  mov %rdi, %rbx\n"
        ".endm\n"
        ".macro restore_registers\n"
        "  .irp register, r13, r12, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rbx, rsp\n"
        "    pop %\\register\n"
        "  .endr\n"
        ".endm\n"

        ".pushsection .text\n"
        ".type jump_to_receive, @function\n"
        "jump_to_receive: .cfi_startproc\n"
        "  xor %eax, %eax; jmp *.LRECEIVE_TARGET(%rdi)\n"
        "jump_to_send:\n"
        "  xor %eax, %eax; jmp *.LSEND_TARGET(%rdi)\n"
        /* The low byte of echo_target selects one of the two instructions. */
        ".balign 256\n"
        "return_to_caller:\n"
        "  ret\n"
        "  jmp .Lecho_in_replay\n"
        ".cfi_endproc\n"
        ".size jump_to_receive, . - jump_to_receive\n"

        ".globl " ECHO_OUTPUT_SYMBOL "\n"
        ".type " ECHO_OUTPUT_SYMBOL ", @function\n"
        ECHO_OUTPUT_SYMBOL ": .cfi_startproc\n"
        "  xor %eax, %eax; jmp *echo_target(%rip)\n"
        ".cfi_endproc\n"
        ".size " ECHO_OUTPUT_SYMBOL ", . - " ECHO_OUTPUT_SYMBOL "\n"

        ".Lecho_in_replay:\n"
        "  save_registers\n"
        ".Lecho:\n"
        "  replay_syscall $.LSYS_write\n"
        "  cmp $-.LEINTR, %rax; jump_if e, .Lecho\n"
        "  cmp $-.LEAGAIN, %rax; jump_if e, .Lecho\n"
        "  cmp $-.LERESTARTSYS, %rax; jump_if le, .Lecho\n"
        "  test %rax, %rax; jump_if le, .Lreturn\n"
        "  add %rax, %rsi; sub %rax, %rdx; jump_if nz, .Lecho\n"
        "  jmp .Lreturn\n"

        "receive_in_replay:\n"
        "  save_registers\n"
        "  lea (%r8, %rdx), %rax; cmp .LRESTORED_SIZE(%rbx), %rax; jump_if a, .Lreceive\n"
        "  mov %rsi, %rdi; mov %rcx, %rsi; mov %rdx, %rcx; rep movsb\n"
        "  jmp .Lreturn\n"
        /* The broker of a group sends ahead, and needs a request only to know that this waits. */
        ".Lreceive:\n"
        "  mov broker_fd(%rip), %edi; test %edi, %edi; jump_if z, .Lrequest\n"
        "  mov %r8, %r12; mov $.LMSG_DONTWAIT, %r10d; xor %r8d, %r8d; xor %r9d, %r9d\n"
        "  replay_syscall $.LSYS_recvfrom\n"
        "  mov %r12, %r8; test %rax, %rax; jump_if le, .Lrequest\n"
        "  add %rax, %rsi; add %rax, %r8; sub %rax, %rdx; jump_if z, .Lreturn\n"
        /* The three pushes after the buffer's are a struct chunk. r13 counts the attempts. */
        ".Lrequest:\n"
        "  push %rsi; push %rdx; push %r8; push $0; mov $2, %r13d\n"
        ".Lattempt:\n"
        "  mov %rsp, %rsi; mov $24, %edx; mov $.LSYS_sendto, %r12d; call .Ltransfer\n"
        "  test %rdx, %rdx; jump_if nz, .Lattempted\n"
        "  mov 24(%rsp), %rsi; mov 16(%rsp), %rdx; mov $.LSYS_recvfrom, %r12d; call .Ltransfer\n"
        ".Lattempted:\n"
        "  cmpl $0, .LRECONNECTS(%rbx); jump_if e, .Lrequested\n"
        "  mov broker_fd(%rip), %edi; movl $0, broker_fd(%rip); replay_syscall $.LSYS_close\n"
        "  test %rdx, %rdx; jump_if z, .Lrequested\n"
        "  dec %r13d; jump_if nz, .Lattempt\n"
        ".Lrequested:\n"
        "  add $32, %rsp; jmp .Lcheck_transfer\n"

        "send_in_replay:\n"
        "  save_registers\n"
        "  mov $.LSYS_sendto, %r12d; call .Ltransfer\n"
        ".Lcheck_transfer:\n"
        "  test %rdx, %rdx; jump_if nz, .Lunavailable\n"
        ".Lreturn:\n"
        "  restore_registers\n"
        /* A leak checker scans this stack, and would branch on what it finds. */
        "  xor %eax, %eax; .set .Lword, 0\n"
        "  .rept .LSTACK_WORDS + 1\n"
        "    mov %rax, replay_stack + 8 * .Lword(%rip); .set .Lword, .Lword + 1\n"
        "  .endr\n"
        "  jmp return_to_caller\n"

        /* Repeats system call r12 on the socket for rdx bytes at rsi. Leaves the remainder in rdx. */
        ".Ltransfer:\n"
        "  cmpl $0, broker_fd(%rip); jump_if ne, .Lconnected\n"
        "  push %rsi; push %rdx\n"
        "  mov $.LAF_UNIX, %edi; mov $.LSOCK_STREAM, %esi; xor %edx, %edx\n"
        "  replay_syscall $.LSYS_socket\n"
        "  mov %eax, broker_fd(%rip); mov %eax, %edi; lea .LBROKER(%rbx), %rsi\n"
        "  mov $.LMESSAGE - .LBROKER, %edx; replay_syscall $.LSYS_connect\n"
        "  pop %rdx; pop %rsi\n"
        ".Lconnected:\n"
        "  mov broker_fd(%rip), %edi; mov $.LMSG_NOSIGNAL, %r10d\n"
        "  xor %r8d, %r8d; xor %r9d, %r9d; replay_syscall %r12d\n"
        "  cmp $-.LEINTR, %rax; jump_if e, .Lconnected\n"
        "  cmp $-.LERESTARTSYS, %rax; jump_if le, .Lconnected\n"
        "  test %rax, %rax; jump_if le, .Ltransferred\n"
        "  add %rax, %rsi; sub %rax, %rdx; jump_if nz, .Lconnected\n"
        ".Ltransferred:\n"
        "  ret\n"

        ".Lunavailable:\n"
        "  mov $2, %edi; lea .LMESSAGE(%rbx), %rsi; mov .LMESSAGE_LENGTH(%rbx), %edx\n"
        "  replay_syscall $.LSYS_write\n"
        "  restore_registers\n"
        ".globl " UNAVAILABLE_SYMBOL "\n"
        ".type " UNAVAILABLE_SYMBOL ", @function\n"
        UNAVAILABLE_SYMBOL ": .cfi_startproc\n"
        "  ud2\n"
        ".cfi_endproc\n"
        ".size " UNAVAILABLE_SYMBOL ", . - " UNAVAILABLE_SYMBOL "\n"
        ".popsection");
/* clang-format on */

static enum { UNOPENED, OPEN, DISABLED } state;
static void *page;

bool trampoline_open(void)
{
    if (state != UNOPENED)
        return state == OPEN;
    int saved_errno = errno, fd = log_file_is_available() ? log_file_create(TRAMPOLINE_FILE) : -1;
    struct trampoline_page contents = {.receive_target = (uintptr_t)return_to_caller,
                                       .send_target = (uintptr_t)return_to_caller,
                                       .replay_receive_target = (uintptr_t)receive_in_replay,
                                       .replay_send_target = (uintptr_t)send_in_replay};

    state = fd < 0 ? DISABLED : OPEN;
    if (state == OPEN) {
        page = log_file_map(fd, 0, TRAMPOLINE_PAGE_SIZE, PROT_READ, MAP_PRIVATE);
        if (TEMP_FAILURE_RETRY(pwrite(fd, &contents, sizeof contents, 0)) != sizeof contents)
            log_file_fail();
        get_libc()->close(fd);
    }
    errno = saved_errno;
    return state == OPEN;
}

void trampoline_disable(void)
{
    state = DISABLED;
}

/* Returns the address at which replay maps the omitted byte number `offset`. */
static const char *map_restored_bytes(uint64_t offset)
{
    static char *segment;
    static uint64_t segment_number;
    const size_t length = SEGMENT_SIZE + MAX_CHUNK_SIZE;

    if (!segment || segment_number != offset / SEGMENT_SIZE) {
        int saved_errno = errno;
        char name[64];

        if (segment)
            munmap(segment, length);
        segment_number = offset / SEGMENT_SIZE;
        snprintf(name, sizeof name, SEGMENT_PREFIX "%lu", segment_number);
        int fd = log_file_create(name);
        segment = log_file_map(fd, 0, length, PROT_READ, MAP_PRIVATE);
        get_libc()->close(fd);
        log_file_remove(name);
        errno = saved_errno;
    }
    return segment + offset % SEGMENT_SIZE;
}

void trampoline_receive(void *buffer, size_t size)
{
    static uint64_t offset;

    jump_to_receive(page, buffer, size, map_restored_bytes(offset), offset);
    offset += size;
}

void trampoline_send(const void *records, size_t size)
{
    jump_to_send(page, records, size);
}

void trampoline_open_echo(void)
{
    /* The byte of rr's page that is 1 in replay. movsb copies it without loading a register. */
    const void *replay_flag = (void *)0x7000001b;
    void *low_byte = &echo_target;

    echo_target = return_to_caller;
    __asm__ volatile("movsb" : "+S"(replay_flag), "+D"(low_byte) : : "memory");
}
