/* Preloaded into a process, this adds 1 ms to each of its syncs, as a network volume does. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int slowly(long call, int fd) {
    struct timespec left = {.tv_nsec = 1000000};
    while (nanosleep(&left, &left) && errno == EINTR) {}
    return syscall(call, fd);
}

int fsync(int fd) { return slowly(SYS_fsync, fd); }
int fdatasync(int fd) { return slowly(SYS_fdatasync, fd); }
