/* The control system's end: a frame every 10 ms. It plays one made-up shot whose edge cools
 * through the collisionality limit. A site replaces pack_signals and the loop's bounds.
 *
 *     cc -O2 -o publisher publisher.c -lzmq -lmsgpackc    (-lmsgpack-c from version 6)
 */
#include <msgpack.h>
#include <string.h>
#include <time.h>

#include "keys.h"

enum { SHOT = 1, FRAMES = 100, PERIOD_NS = 10000000 };

static void pack_name(msgpack_packer *out, const char *name) {
    msgpack_pack_str(out, strlen(name));
    msgpack_pack_str_body(out, name, strlen(name));
}

/* SI units and eV. For a diagnostic with no new sample send NaN, never its last value again. */
static void pack_signals(msgpack_packer *out, double time) {
    const struct { const char *name; double value; } signals[] = {
        {"ip", 1e6 + 1e3 * time}, {"bt", 2.0}, {"a_minor", 0.6}, {"r_major", 1.67}, {"kappa", 1.8},
        {"n_edge", 3e19 + 1e17 * time}, {"t_edge", 250 - 200 * time},
    };
    const size_t count = sizeof signals / sizeof *signals;
    msgpack_pack_map(out, count);
    for (size_t i = 0; i < count; i++) {
        pack_name(out, signals[i].name);
        msgpack_pack_double(out, signals[i].value);
    }
}

int main(int argc, char **argv) {
    void *context = zmq_ctx_new();
    void *frames = client_socket(context, ZMQ_XPUB, argc, argv);
    if (zmq_bind(frames, argv[1]) != 0) return perror(argv[1]), 2;
    char notice[8]; /* XPUB tells when the service comes (1) and goes (0). Wait for it. */
    if (zmq_recv(frames, notice, sizeof notice, 0) < 0) return perror("zmq_recv"), 1;

    msgpack_sbuffer buffer;
    msgpack_packer out;
    msgpack_sbuffer_init(&buffer);
    msgpack_packer_init(&out, &buffer, msgpack_sbuffer_write);
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (int seq = 0; seq < FRAMES; seq++) {
        const double time = seq * (PERIOD_NS / 1e9);
        msgpack_sbuffer_clear(&buffer);
        msgpack_pack_map(&out, 6);
        pack_name(&out, "shot"), msgpack_pack_int(&out, SHOT);
        pack_name(&out, "seq"), msgpack_pack_int(&out, seq);
        pack_name(&out, "time"), msgpack_pack_double(&out, time);
        pack_name(&out, "armed"), msgpack_pack_true(&out);
        pack_name(&out, "last"), (seq == FRAMES - 1 ? msgpack_pack_true : msgpack_pack_false)(&out);
        pack_name(&out, "signals"), pack_signals(&out, time);
        if (zmq_send(frames, buffer.data, buffer.size, ZMQ_DONTWAIT) < 0) perror("zmq_send");
        while (zmq_recv(frames, notice, sizeof notice, ZMQ_DONTWAIT) == 1)
            fputs(notice[0] ? "the service is back\n" : "the service has gone\n", stderr);

        due.tv_nsec += PERIOD_NS; /* An absolute schedule, so that no delay adds up. */
        due.tv_sec += due.tv_nsec / 1000000000;
        due.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
    msgpack_sbuffer_destroy(&buffer);
    zmq_close(frames);
    return zmq_ctx_term(context);
}
