/* Answers each frame with the frame itself, and computes nothing.
 *
 *     echo WAY FRAMES_ENDPOINT ALARMS_ENDPOINT WARMUP_NS [OWN.key_secret]
 *
 * WAY is spin, yield (spin, and yield the core each time round), block, or short (block, with the
 * short time slices that rtpredict asks for on a busy host). Unless WARMUP_NS is 0, it
 * keeps itself warm as rtpredict does: that often, it echoes a made-up frame over private sockets.
 */
#include "timing.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../deploy/keys.h"

static int blocks, yields;
static int64_t warmup_interval;
static char made_up[256];

static int warmup_is_due(void) {
    static int64_t due;
    if (!warmup_interval || now() < due) return 0;
    due = now() + warmup_interval;
    return 1;
}

static int echo_udp(int from, int to, int flags) {
    static char frame[MAX_BYTES];
    const int size = recv(from, frame, MAX_BYTES, flags);
    if (size >= 0 && send(to, frame, size, 0) < 0) send(to, frame, size, 0); /* An old error. */
    return size >= 0;
}

static void serve_udp(char **argv) {
    const int frames = udp_socket(argv[2], 1), alarms = udp_socket(argv[3], 0);
    const int private = udp_socket("udp://127.0.0.1:0", 1);
    struct sockaddr own;
    getsockname(private, &own, &(socklen_t){sizeof own});
    connect(private, &own, sizeof own);
    send(private, made_up, sizeof made_up, 0); /* It goes round and round. */
    for (;;) {
        if (echo_udp(frames, alarms, blocks ? 0 : MSG_DONTWAIT)) continue;
        if (warmup_is_due()) echo_udp(private, private, MSG_DONTWAIT);
        if (yields) sched_yield();
    }
}

static int echo_zmq(void *from, void *to, int flags) {
    zmq_msg_t message;
    zmq_msg_init(&message);
    return zmq_msg_recv(&message, from, flags) >= 0 && zmq_msg_send(&message, to, 0) >= 0;
}

static void serve_zmq(int argc, char **argv) {
    void *context = zmq_ctx_new();
    void *frames = client_socket(context, ZMQ_SUB, 2, argv);
    void *alarms = client_socket(context, ZMQ_PUB, 2, argv);
    for (int i = 0; argc == 6 && i < 2; i++) {
        zmq_setsockopt(i ? frames : alarms, ZMQ_CURVE_SERVER, &(int){1}, sizeof(int));
        set_key(i ? frames : alarms, ZMQ_CURVE_SECRETKEY, argv[5], " secret-key = \"%40s");
    }
    void *sender = zmq_socket(context, ZMQ_PUB), *private = zmq_socket(context, ZMQ_SUB);
    void *nowhere = zmq_socket(context, ZMQ_PUB);
    char address[64];
    snprintf(address, sizeof address, "ipc://@rtpredict-echo-%d", (int)getpid());
    zmq_setsockopt(frames, ZMQ_SUBSCRIBE, "", 0);
    zmq_setsockopt(private, ZMQ_SUBSCRIBE, "", 0);
    if (zmq_bind(sender, address) || zmq_connect(private, address) || zmq_bind(alarms, argv[3]) ||
        zmq_connect(frames, argv[2]))
        perror("echo"), exit(1);
    for (;;) {
        if (echo_zmq(frames, alarms, blocks ? 0 : ZMQ_DONTWAIT)) continue;
        if (warmup_interval) echo_zmq(private, nowhere, ZMQ_DONTWAIT);
        if (warmup_is_due()) zmq_send(sender, made_up, sizeof made_up, 0);
        if (yields) sched_yield();
    }
}

int main(int argc, char **argv) {
    const int short_slices = !strcmp(argv[1], "short");
    const uint64_t attributes[6] = {sizeof attributes, [3] = 100000}; /* A struct sched_attr. */
    if (short_slices) syscall(SYS_sched_setattr, 0, attributes, 0);
    blocks = short_slices || !strcmp(argv[1], "block"), yields = !strcmp(argv[1], "yield");
    warmup_interval = atol(argv[4]);
    is_udp(argv[2]) ? serve_udp(argv) : serve_zmq(argc, argv);
}
