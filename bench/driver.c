/* Sends prepared frames on an absolute schedule, and times each to its answer.
 *
 *     driver FRAMES_FILE FRAMES_ENDPOINT ALARMS_ENDPOINT [OWN.key_secret SERVICE.key]
 *
 * The file holds messages, each after its length as a native uint32. For each, a line gives the
 * round trip in ns, and 1 if the answer's state is `alarm`.
 */
#define _GNU_SOURCE
#include <stdint.h>
#include <string.h>
#include <time.h>

#include "../deploy/keys.h"

enum { PERIOD_NS = 10000000, MAX_FRAMES = 100000, MAX_BYTES = 8192, SETTLE_NS = 120000000 };

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void sleep_until(int64_t ns) {
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){ns / 1000000000, ns % 1000000000}, NULL);
}

static int holds(const char *bytes, int size, const char *part) {
    return memmem(bytes, size, part, strlen(part)) != NULL;
}

int main(int argc, char **argv) {
    static int64_t round_trip[MAX_FRAMES];
    static char alarmed[MAX_FRAMES], frame[MAX_BYTES], answer[MAX_BYTES];
    void *context = zmq_ctx_new();
    void *frames = client_socket(context, ZMQ_XPUB, argc - 2, argv + 2);
    void *alarms = client_socket(context, ZMQ_SUB, argc - 2, argv + 2);
    zmq_setsockopt(frames, ZMQ_RCVTIMEO, &(int){60000}, sizeof(int));
    zmq_setsockopt(alarms, ZMQ_RCVTIMEO, &(int){5000}, sizeof(int));
    zmq_setsockopt(alarms, ZMQ_SUBSCRIBE, "", 0);
    FILE *file = fopen(argv[1], "rb");
    if (!file || zmq_bind(frames, argv[2]) || zmq_connect(alarms, argv[3]) ||
        zmq_recv(frames, answer, MAX_BYTES, 0) < 0)
        return perror("driver: no peer"), 1;
    /* An echo sends nothing unasked, so its second link is given time instead. */
    int64_t due = now() + SETTLE_NS;
    sleep_until(due);
    while (zmq_recv(alarms, answer, MAX_BYTES, ZMQ_DONTWAIT) >= 0) {}

    int count = 0;
    for (uint32_t size; count < MAX_FRAMES && fread(&size, 4, 1, file) && fread(frame, size, 1, file); count++) {
        sleep_until(due += PERIOD_NS);
        int got;
        const int64_t sent = now();
        zmq_send(frames, frame, size, 0);
        do {
            got = zmq_recv(alarms, answer, MAX_BYTES, 0);
            round_trip[count] = now() - sent;
            if (got < 0 || round_trip[count] > 5000000000) return fputs("driver: no answer\n", stderr), 1;
        } while (holds(answer, got, "heartbeat\xc3"));
        alarmed[count] = holds(answer, got, "state\xa5" "alarm");
    }
    for (int i = 0; i < count; i++) printf("%lld %d\n", (long long)round_trip[i], alarmed[i]);
    return 0;
}
