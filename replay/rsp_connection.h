/* Packet framing and encodings of the remote serial protocol (RSP), for either end of a socket. */
#pragma once

#include <netinet/in.h>

#include "replay/position.h"

struct rsp_connection {
    int fd;
    bool sends_acks;
    GString *input;
    GString *packet; /* the last one parsed, still escaped; it may contain NUL */
};

enum rsp_input { RSP_INCOMPLETE, RSP_PACKET, RSP_INTERRUPT };

#define make_loopback_address(port)                                                                \
    ((struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}})

/* Takes ownership of the TCP socket `fd`. */
struct rsp_connection rsp_open(int fd);
void rsp_close(struct rsp_connection *connection);

/* Blocks until there is more input. Returns false if the peer has disconnected. */
bool rsp_receive(struct rsp_connection *connection);
/* Consumes the next packet or interrupt in the input, without blocking. */
enum rsp_input rsp_parse_input(struct rsp_connection *connection);

/* A failure to send is detected when the reply is read. */
void rsp_send(struct rsp_connection *connection, const char *packet, size_t size);
void rsp_send_text(struct rsp_connection *connection, const char *packet);
void rsp_send_interrupt(struct rsp_connection *connection);

/* Decoding stops at the first character that is not a hexadecimal digit. */
char *hex_encode(const char *text);
GString *hex_decode(const char *hex);

/* Parses "pPID.TID". Returns zeros if `text` has another form. */
struct thread_id rsp_parse_thread(const char *text);
/* The protocol's number for the Linux signal `number`. */
int rsp_encode_signal(int number);
/* The field of a stop reply that gives each kind of stop, or NULL. */
extern const char *const rsp_stop_reasons[STOP_FAILED + 1];
