/* The clock and the UDP sockets that the benchmark's C programs share. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_BYTES = 8192 };

static inline int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static inline struct timespec as_timespec(int64_t ns) {
    return (struct timespec){ns / 1000000000, ns % 1000000000};
}

static inline void sleep_until(int64_t ns) {
    const struct timespec due = as_timespec(ns);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}

static inline int is_udp(const char *endpoint) { return strncmp(endpoint, "udp:", 4) == 0; }

/* A socket that is bound, or else connected, to the port of udp://127.0.0.1:PORT. */
static inline int udp_socket(const char *endpoint, int binds) {
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons(atoi(strrchr(endpoint, ':') + 1)),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int made = socket(AF_INET, SOCK_DGRAM, 0);
    const struct sockaddr *where = (const struct sockaddr *)&address;
    setsockopt(made, SOL_SOCKET, SO_RCVBUF, &(int){4 << 20}, sizeof(int));
    if (binds ? bind(made, where, sizeof address) : connect(made, where, sizeof address))
        perror(endpoint), exit(1);
    return made;
}

/* An echo's answer is the frame itself, so it has the frame's size and no state. */
static inline int udp_is_heartbeat(const char *answer, int size, int frame_size) {
    return size != frame_size && answer[5];
}
