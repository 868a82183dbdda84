/* Sends prepared frames on an absolute schedule, and times each to its answer.
 *
 *     driver FRAMES_FILE FRAMES_ENDPOINT ALARMS_ENDPOINT [OWN.key_secret SERVICE.key]
 *
 * The file holds messages, each after its length as a native uint32. For each, a line gives the
 * round trip in ns, and 1 if the answer's state is `alarm`. It blocks while it waits.
 */
#include "timing.h"

#include "../deploy/keys.h"

enum { PERIOD_NS = 10000000, MAX_FRAMES = 100000, SETTLE_NS = 120000000, UDP_ALARM = 4 };

static void *frames, *alarms; /* ZeroMQ's sockets, or NULL over UDP. */
static int udp_frames, udp_alarms;

static int holds(const char *bytes, int size, const char *part) {
    return memmem(bytes, size, part, strlen(part)) != NULL;
}

static int receive(char *answer, int waits) {
    return alarms ? zmq_recv(alarms, answer, MAX_BYTES, waits ? 0 : ZMQ_DONTWAIT)
                  : recv(udp_alarms, answer, MAX_BYTES, waits ? 0 : MSG_DONTWAIT);
}

static int join_zmq(int argc, char **argv) {
    char notice[8];
    void *context = zmq_ctx_new();
    frames = client_socket(context, ZMQ_XPUB, argc - 2, argv + 2);
    alarms = client_socket(context, ZMQ_SUB, argc - 2, argv + 2);
    zmq_setsockopt(frames, ZMQ_RCVTIMEO, &(int){60000}, sizeof(int));
    zmq_setsockopt(alarms, ZMQ_RCVTIMEO, &(int){5000}, sizeof(int));
    zmq_setsockopt(alarms, ZMQ_SUBSCRIBE, "", 0);
    return zmq_bind(frames, argv[2]) || zmq_connect(alarms, argv[3]) ||
           zmq_recv(frames, notice, sizeof notice, 0) < 0;
}

static int join_udp(char **argv) {
    udp_frames = udp_socket(argv[2], 0), udp_alarms = udp_socket(argv[3], 1);
    return setsockopt(udp_alarms, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){5, 0}, sizeof(struct timeval));
}

int main(int argc, char **argv) {
    static int64_t round_trip[MAX_FRAMES];
    static char alarmed[MAX_FRAMES], frame[MAX_BYTES], answer[MAX_BYTES];
    const int udp = is_udp(argv[2]);
    FILE *file = fopen(argv[1], "rb");
    if (!file || (udp ? join_udp(argv) : join_zmq(argc, argv))) return perror("driver: no peer"), 1;
    /* An echo sends nothing unasked, so its second link is given time instead. */
    int64_t due = now() + SETTLE_NS;
    sleep_until(due);
    while (receive(answer, 0) >= 0) {}

    int count = 0;
    for (uint32_t size; count < MAX_FRAMES && fread(&size, 4, 1, file) && fread(frame, size, 1, file); count++) {
        sleep_until(due += PERIOD_NS);
        int got;
        const int64_t sent = now();
        udp ? send(udp_frames, frame, size, 0) : zmq_send(frames, frame, size, 0);
        do {
            got = receive(answer, 1);
            round_trip[count] = now() - sent;
            if (got < 0 || round_trip[count] > 5000000000) return fputs("driver: no answer\n", stderr), 1;
        } while (udp ? udp_is_heartbeat(answer, got, size) : holds(answer, got, "heartbeat\xc3"));
        alarmed[count] = udp ? answer[4] == UDP_ALARM : holds(answer, got, "state\xa5" "alarm");
    }
    for (int i = 0; i < count; i++) printf("%lld %d\n", (long long)round_trip[i], alarmed[i]);
    return 0;
}
