/* Makes the ioctls of ROMIO's and Open MPI's MPI_File_open on Lustre, and others that rr lacks. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { MAX_STRIPE_COUNT = 2000, WORD_COUNT = 12 + 6 * MAX_STRIPE_COUNT, STRIPE_COUNT_INDEX = 7 };

static uint32_t *buffer;

static void print_ioctl(const char *name, int fd, unsigned long request)
{
    int error = ioctl(fd, request, buffer) < 0 ? errno : 0;
    uint32_t hash = 0;

    for (int i = 0; i < WORD_COUNT; i++)
        hash = hash * 31 + buffer[i];
    printf("%s: %s, %x\n", name, strerror(error), hash);
    memset(buffer, 0, WORD_COUNT * sizeof *buffer);
}

int main(int argc, char **argv)
{
    int fd = open("data", O_RDWR | O_CREAT, 0600), directory = open(".", O_RDONLY);

    buffer = calloc(WORD_COUNT, sizeof *buffer);
    if (argc > 1 && strcmp(argv[1], "unknown") == 0) {
        /* SIOCATMARK succeeds on a TCP socket, which would abort rr. */
        print_ioctl("SIOCATMARK", socket(AF_INET, SOCK_STREAM, 0), SIOCATMARK);
        return 0;
    }
    for (int i = 0; i < 2; i++) {
        buffer[STRIPE_COUNT_INDEX] = MAX_STRIPE_COUNT;
        print_ioctl("LL_IOC_LOV_SETSTRIPE", fd, _IOW('f', 154, long));
    }
    print_ioctl("LL_IOC_LOV_GETSTRIPE", fd, _IOW('f', 155, long));
    for (int i = 0; i < 2; i++) {
        strcpy((char *)buffer, i ? "missing" : "data");
        print_ioctl("IOC_MDC_GETFILESTRIPE", directory, _IOWR('i', 21, void *));
    }
    print_ioctl("FIGETBSZ", fd, FIGETBSZ);
    print_ioctl("FIOQSIZE", directory, FIOQSIZE);
    print_ioctl("closed descriptor", -1, FIGETBSZ);
    printf("null buffer: %s\n", strerror(ioctl(fd, FIGETBSZ, NULL) < 0 ? errno : 0));
    return 0;
}
