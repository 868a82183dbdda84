/* Times the exported library on the frames in a file: library FILE STEPS PAUSE_NS.
 *
 * It writes the nanoseconds of each step, and then those of all the steps again without the clock.
 */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "rtpredict.h"

#define MAX_FRAMES 20000

static char state[RTP_STATE_BYTES] __attribute__((aligned(64)));
static rtp_frame frames[MAX_FRAMES];

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    size_t known = fread(frames, sizeof *frames, MAX_FRAMES, fopen(arguments[1], "rb"));
    size_t steps = atol(arguments[2]), accepted = 0, alarms = 0;
    struct timespec pause = {0, atol(arguments[3])};
    int64_t *taken = malloc((steps + 1) * sizeof *taken);
    memset(taken, 1, (steps + 1) * sizeof *taken);
    rtp_verdict verdict;

    rtp_init(state);
    for (size_t step = 0; step < steps; step++) {
        if (pause.tv_nsec) nanosleep(&pause, NULL);
        rtp_frame frame = frames[step % known]; /* A control system has just filled its frame. */
        int64_t start = now();
        accepted += rtp_step(state, &frame, &verdict);
        taken[step] = now() - start;
        alarms += verdict.state == RTP_ALARM;
    }
    rtp_init(state);
    int64_t start = now();
    for (size_t step = 0; step < steps; step++) rtp_step(state, &frames[step % known], &verdict);
    taken[steps] = now() - start;

    fwrite(taken, sizeof *taken, steps + 1, stdout);
    return accepted != steps || (steps >= known && !alarms);
}
