/* A timeout for a wait that cannot be interrupted, such as a PMI barrier. */
#ifndef NOSHM_DEADLINE_H_INCLUDED
#define NOSHM_DEADLINE_H_INCLUDED

#include <pthread.h>
#include <semaphore.h>

struct noshm_deadline {
    int seconds;
    sem_t cancelled;
    pthread_t thread;
};

/* Prints a message and raises SIGKILL unless noshm_deadline_stop is called within `seconds`. 0
 * disables the timeout. */
const char *noshm_deadline_start(struct noshm_deadline *deadline, int seconds);
void noshm_deadline_stop(struct noshm_deadline *deadline);

#endif
