/*
 * MPICH 4.3 and 5.0 lose an MPI_ANY_SOURCE receive that UCX completes while it is being posted: the
 * callback runs before the request is linked to the user's request. On one host, only rrmpi routes
 * such messages through UCX. The workaround defers the callback to the next progress call.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "shim/policy.h"
#include "shim/ucx/ucx.h"

/* ucp_tag_recv_info_t, and the start of ucp_request_param_t. */
struct match {
    uint64_t tag;
    size_t length;
};

typedef void receive_callback(void *request, int8_t status, const struct match *match,
                              void *context);

struct parameters {
    uint32_t fields, flags;
    void *request;
    receive_callback *callback;
    uint64_t datatype;
    void *context;
};

enum { CALLBACK_AND_CONTEXT = 1 << 1 | 1 << 2 };

struct receive {
    receive_callback *callback;
    void *context, *worker, *request;
    int8_t status;
    struct match match;
    SLIST_ENTRY(receive) link;
};

static THREAD_LOCAL struct receive *being_posted;
static SLIST_HEAD(, receive) deferred;
static atomic_uint deferred_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void complete_receive(void *request, int8_t status, const struct match *match, void *context)
{
    struct receive *receive = context;

    if (receive != being_posted) {
        receive->callback(request, status, match, receive->context);
        free(receive);
        return;
    }
    receive->request = request;
    receive->status = status;
    receive->match = *match;
    pthread_mutex_lock(&lock);
    SLIST_INSERT_HEAD(&deferred, receive, link);
    deferred_count++;
    pthread_mutex_unlock(&lock);
}

static struct receive *pop_deferred_receive(const void *worker)
{
    struct receive *receive;

    pthread_mutex_lock(&lock);
    SLIST_FOREACH(receive, &deferred, link)
    {
        if (receive->worker == worker) {
            SLIST_REMOVE(&deferred, receive, receive, link);
            deferred_count--;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return receive;
}

bool ucx_has_deferred_receives(void)
{
    return deferred_count;
}

EXPORT void *ucp_tag_recv_nbx(void *worker, void *buffer, size_t count, uint64_t tag, uint64_t mask,
                              struct parameters *parameters);

void *ucp_tag_recv_nbx(void *worker, void *buffer, size_t count, uint64_t tag, uint64_t mask,
                       struct parameters *parameters)
{
    /* Every `mask` ignores a few error bits. A wildcard ignores a whole field. */
    enum { MIN_FIELD_BITS = 8 };
    struct receive *receive = NULL;

    if (policy.mpi.family == FAMILY_MPICH && __builtin_popcountll(~mask) >= MIN_FIELD_BITS &&
        (parameters->fields & CALLBACK_AND_CONTEXT) == CALLBACK_AND_CONTEXT &&
        ucx_is_mpi_worker(worker))
        receive = shim_realloc_array(NULL, 1, sizeof *receive);
    if (!receive)
        return NEXT(ucp_tag_recv_nbx)(worker, buffer, count, tag, mask, parameters);

    /* The struct's size depends on the UCX version, so modify it in place. */
    struct parameters original = *parameters;
    *receive = (struct receive){
        .callback = original.callback, .context = original.context, .worker = worker};
    parameters->callback = complete_receive;
    parameters->context = being_posted = receive;
    void *request = NEXT(ucp_tag_recv_nbx)(worker, buffer, count, tag, mask, parameters);
    being_posted = NULL;
    *parameters = original;
    return request;
}

unsigned ucp_worker_progress(void *worker)
{
    unsigned count = 0;

    for (struct receive *receive; deferred_count && (receive = pop_deferred_receive(worker));
         count++)
        complete_receive(receive->request, receive->status, &receive->match, receive);
    return count ? count : NEXT(ucp_worker_progress)(worker);
}
