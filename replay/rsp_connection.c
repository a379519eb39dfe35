/* Packet framing and encodings of the remote serial protocol. */
#include "replay/rsp_connection.h"

#include <netinet/tcp.h>
#include <signal.h>
#include <unistd.h>

enum { INTERRUPT_BYTE = 3, READ_SIZE = 65536, TRAILER_SIZE = sizeof "#00" - 1 };

const char *const rsp_stop_reasons[STOP_FAILED + 1] = {
    [STOP_SOFTWARE_BREAKPOINT] = "swbreak:",
    [STOP_HARDWARE_BREAKPOINT] = "hwbreak:",
    [STOP_WATCHPOINT] = "watch:",
    [STOP_HISTORY_START] = "replaylog:begin",
};

struct rsp_connection rsp_open(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return (struct rsp_connection){fd, false, g_string_new(NULL), g_string_new(NULL)};
}

void rsp_close(struct rsp_connection *connection)
{
    close(connection->fd);
    g_string_free(connection->input, true);
    g_string_free(connection->packet, true);
    *connection = (struct rsp_connection){.fd = -1};
}

bool rsp_receive(struct rsp_connection *connection)
{
    char buffer[READ_SIZE];
    ssize_t size = TEMP_FAILURE_RETRY(read(connection->fd, buffer, sizeof buffer));

    g_string_append_len(connection->input, buffer, MAX(size, 0));
    return size > 0;
}

static void send_all(struct rsp_connection *connection, const char *bytes, size_t size)
{
    for (ssize_t sent = 0; size && sent >= 0; bytes += sent, size -= sent)
        sent = TEMP_FAILURE_RETRY(send(connection->fd, bytes, size, MSG_NOSIGNAL));
}

/* TCP has verified the bytes, so incoming checksums and acknowledgements are ignored. */
enum rsp_input rsp_parse_input(struct rsp_connection *connection)
{
    const char *start = connection->input->str, *end = start + connection->input->len;

    while (start < end && *start != '$' && *start != INTERRUPT_BYTE)
        start++;
    if (start == end)
        return RSP_INCOMPLETE;
    enum rsp_input result = *start++ == '$' ? RSP_PACKET : RSP_INTERRUPT;
    if (result == RSP_PACKET) {
        const char *trailer = memchr(start, '#', end - start);

        if (!trailer || end - trailer < TRAILER_SIZE)
            return RSP_INCOMPLETE;
        g_string_append_len(g_string_truncate(connection->packet, 0), start, trailer - start);
        start = trailer + TRAILER_SIZE;
        if (connection->sends_acks)
            send_all(connection, "+", 1);
    }
    g_string_erase(connection->input, 0, start - connection->input->str);
    return result;
}

void rsp_send(struct rsp_connection *connection, const char *packet, size_t size)
{
    g_autoptr(GString) frame = g_string_append_len(g_string_new("$"), packet, (gssize)size);
    uint8_t checksum = 0;

    for (size_t i = 0; i < size; i++)
        checksum += packet[i];
    g_string_append_printf(frame, "#%02x", checksum);
    send_all(connection, frame->str, frame->len);
}

void rsp_send_text(struct rsp_connection *connection, const char *packet)
{
    rsp_send(connection, packet, strlen(packet));
}

void rsp_send_interrupt(struct rsp_connection *connection)
{
    send_all(connection, &(char){INTERRUPT_BYTE}, 1);
}

char *hex_encode(const char *text)
{
    GString *hex = g_string_new(NULL);

    for (; *text; text++)
        g_string_append_printf(hex, "%02x", (uint8_t)*text);
    return g_string_free(hex, false);
}

GString *hex_decode(const char *hex)
{
    GString *bytes = g_string_new(NULL);

    for (; g_ascii_isxdigit(hex[0]) && g_ascii_isxdigit(hex[1]); hex += 2)
        g_string_append_c(bytes, g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1]));
    return bytes;
}

struct thread_id rsp_parse_thread(const char *text)
{
    char *end = NULL;
    int pid = *text == 'p' ? (int)strtol(text + 1, &end, 16) : 0;

    return (struct thread_id){pid, end && *end == '.' ? (int)strtol(end + 1, NULL, 16) : 0};
}

int rsp_encode_signal(int number)
{
    static const int renumbered[] = {
        [SIGBUS] = 10, [SIGUSR1] = 30, [SIGUSR2] = 31, [SIGSYS] = 12, [SIGIO] = 23, [SIGPWR] = 32};
    enum { UNKNOWN_SIGNAL = 143 };

    if (number >= (int)G_N_ELEMENTS(renumbered) || number == SIGSTKFLT)
        return UNKNOWN_SIGNAL;
    return renumbered[number] ? renumbered[number] : number;
}
