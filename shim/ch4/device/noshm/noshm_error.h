/* Error reporting for the device option: functions return NULL on success, or an error message. */
#ifndef NOSHM_ERROR_H_INCLUDED
#define NOSHM_ERROR_H_INCLUDED

/* Returns a thread-local buffer, valid until the next call. Do not pass it as an argument. */
const char *noshm_errorf(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
