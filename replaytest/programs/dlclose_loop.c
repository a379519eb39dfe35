/* Loads and unloads a library while a signal handler reads every loaded one, as unwinders do. */
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

static volatile long tags;

static void read_libraries(int signal)
{
    (void)signal;
    for (struct link_map *library = _r_debug.r_map; library; library = library->l_next)
        tags += library->l_ld->d_tag;
}

int main(void)
{
    signal(SIGALRM, read_libraries);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
    for (int i = 0; i < 300; i++)
        dlclose(dlopen("libm.so.6", RTLD_NOW));
    printf("read %ld\n", tags);
    return !tags;
}
