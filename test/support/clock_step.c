/* Preloaded, it shifts the system clock of a process by the seconds in the file $CLOCK_OFFSET_FILE, an int64.
 * As after a real step, an absolute wait on that clock that is in progress at a backward step lasts that much longer.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MIN_SYSTEM_TIME_S 1000000000 /* A deadline below this is on the monotonic clock. */

static int64_t initial_offset_s;
static volatile int64_t *offset_s = &initial_offset_s;

__attribute__((constructor)) static void map_offset(void) {
    int descriptor = open(getenv("CLOCK_OFFSET_FILE"), O_RDONLY);
    offset_s = mmap(NULL, sizeof(int64_t), PROT_READ, MAP_SHARED, descriptor, 0);
    close(descriptor);
}

static struct timespec remove_offset(struct timespec deadline, int64_t offset) {
    if (deadline.tv_sec > MIN_SYSTEM_TIME_S) deadline.tv_sec -= offset;
    return deadline;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME) time->tv_sec += *offset_s;
    return result;
}

/* Defines `name` so that it waits again while the offset has changed during the wait. */
#define DEFINE_TIMED_WAIT(name, parameters, ...)                      \
    int name parameters {                                             \
        static int (*original) parameters;                            \
        if (!original) original = dlsym(RTLD_NEXT, #name);            \
        int result;                                                   \
        int64_t offset;                                               \
        do {                                                          \
            offset = *offset_s;                                       \
            struct timespec real = remove_offset(*deadline, offset);  \
            result = original(__VA_ARGS__, &real);                    \
        } while (result != 0 && offset != *offset_s);                 \
        return result;                                                \
    }

DEFINE_TIMED_WAIT(pthread_cond_timedwait,
                  (pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *deadline), condition, mutex)
DEFINE_TIMED_WAIT(pthread_mutex_timedlock, (pthread_mutex_t *mutex, const struct timespec *deadline), mutex)
DEFINE_TIMED_WAIT(sem_timedwait, (sem_t *semaphore, const struct timespec *deadline), semaphore)
