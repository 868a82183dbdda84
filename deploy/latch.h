/* What both example receivers do with test verdicts, and with an alarm across a restart. */
#include <stdint.h>
#include <string.h>
#include <time.h>

enum { LATCH_MS = 5000 };

static int acts_on_tests; /* A replay marks its frames as tests. It must not fire by accident. */

/* Takes --act-on-tests from the front of the arguments. */
static void read_test_flag(int *argc, char ***argv) {
    if (*argc < 2 || strcmp((*argv)[1], "--act-on-tests") != 0) return;
    acts_on_tests = 1, (*argv)[1] = (*argv)[0], ++*argv, --*argc;
}

static int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Call it for each new verdict. Returns 1 while a real alarm stands.
 *
 * The service that raised an alarm says when it ends. One that has restarted has forgotten it, and
 * takes even a copy or a test frame for a new shot. So the alarm then stands until LATCH_MS after
 * the last real, armed frame of its shot. */
static int alarm_stands(uint64_t instance, int64_t shot, int is_real_alarm, int is_real_armed_frame) {
    static uint64_t raised_by;
    static int64_t raised_in, until;
    if (is_real_alarm) raised_by = instance, raised_in = shot, until = now_ms() + LATCH_MS;
    else if (instance == raised_by || now_ms() >= until) until = 0;
    else if (shot == raised_in && is_real_armed_frame) until = now_ms() + LATCH_MS;
    return until != 0;
}
