/* Sends prepared datagrams at a high rate, whether or not their answers have come, and times each.
 *
 *     stream FRAMES_FILE FRAME_BYTES PERIOD_NS FRAMES_ENDPOINT ALARMS_ENDPOINT
 *
 * Each frame's `seq` must be its position in the file. The output is one native int64 for each
 * frame: its round trip in ns, or 0 if no answer came.
 */
#include "timing.h"

#include <poll.h>
#include <sys/prctl.h>

enum { SEQ_OFFSET = 16, LAST_WAIT_NS = 500000000 };

int main(int argc, char **argv) {
    FILE *file = argc == 6 ? fopen(argv[1], "rb") : NULL;
    if (!file) return fputs("stream: see the source for its arguments\n", stderr), 2;
    const int64_t size = atol(argv[2]), period = atol(argv[3]);
    fseek(file, 0, SEEK_END);
    const int64_t count = ftell(file) / size;
    char *all = malloc(count * size), answer[MAX_BYTES];
    int64_t *sent = calloc(count, 8), *round_trip = calloc(count, 8);
    rewind(file);
    if (!fread(all, count * size, 1, file)) return perror(argv[1]), 1;
    const int frames = udp_socket(argv[4], 0), alarms = udp_socket(argv[5], 1);
    prctl(PR_SET_TIMERSLACK, 1); /* By default a timer may be 50 µs late, which is half a period. */

    const int64_t start = now();
    for (int64_t next = 0;;) {
        for (int got; (got = recv(alarms, answer, MAX_BYTES, MSG_DONTWAIT)) >= 0;) {
            int64_t seq;
            memcpy(&seq, answer + SEQ_OFFSET, sizeof seq);
            if (!udp_is_heartbeat(answer, got, size) && seq >= 0 && seq < next)
                round_trip[seq] = now() - sent[seq];
        }
        const int64_t left = start + next * period + (next == count ? LAST_WAIT_NS : 0) - now();
        if (left > 0) {
            const struct timespec timeout = as_timespec(left);
            ppoll(&(struct pollfd){alarms, POLLIN, 0}, 1, &timeout, NULL);
        } else if (next == count) {
            return fwrite(round_trip, count * 8, 1, stdout) != 1;
        } else {
            sent[next] = now();
            send(frames, all + next++ * size, size, 0);
        }
    }
}
