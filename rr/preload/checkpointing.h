/* Tells the replay engine which thread to signal for an interrupt. */
#pragma once

#include <sys/types.h>

/* `thread` is about to run the program's code; or 0, once rr has received a stop. */
void publish_running_thread(pid_t thread);
