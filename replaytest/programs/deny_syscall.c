/*
 * deny_syscall ptrace|perf|fallocate COMMAND...: runs COMMAND under a seccomp filter that denies
 * the system call, as a container or a file system does.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    unsigned call = strcmp(argv[1], "ptrace") == 0 ? SYS_ptrace
                    : strcmp(argv[1], "perf") == 0 ? SYS_perf_event_open
                                                   : SYS_fallocate;
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K,
                 SECCOMP_RET_ERRNO | (call == SYS_fallocate ? EOPNOTSUPP : EACCES)),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    if (argc < 3 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) != 0)
        return 125;
    execvp(argv[2], argv + 2);
    return 127;
}
