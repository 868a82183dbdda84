/* Reads events, gives each to the library, and writes what it answered. See check.py. */
#include <math.h>
#include <stdio.h>

#include "rtpredict.h"

static char state[RTP_STATE_BYTES] __attribute__((aligned(64)));
static struct { int64_t silent; double seconds; rtp_frame frame; } event;
static struct { int64_t accepted; rtp_verdict verdict; } answer;

int main(void) {
    if (rtp_size() != sizeof state || rtp_setup_id() != RTP_SETUP_ID) return 1;
    rtp_init(state);
    while (fread(&event, sizeof event, 1, stdin)) {
        answer.accepted = 1;
        if (event.silent)
            rtp_silence(state, event.seconds, &answer.verdict);
        else if (isnan(event.seconds))
            answer.accepted = rtp_step(state, &event.frame, &answer.verdict);
        else
            answer.accepted = rtp_step_at(state, &event.frame, event.seconds, &answer.verdict);
        fwrite(&answer, sizeof answer, 1, stdout);
    }
    return 0;
}
