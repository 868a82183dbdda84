/* What a control cycle does around the alarm: it fills in a frame, and judges the newest verdict.
 *
 * This is all the logic of the GAMs. It is plain C that needs nothing of MARTe2, allocates nothing
 * and reads no clock, so any other framework can use it too.
 */
#ifndef RTPREDICT_CYCLE_H
#define RTPREDICT_CYCLE_H

#ifdef RTP_LIBRARY
#include "rtpredict.h" /* From `rtpredict export`. */
#else
#include "rtpredict_layout.h" /* From `rtpredict layout`. */
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define RTP_WATCHDOG 0.075 /* s. With a cycle's jitter, protection is withdrawn within 80 ms. */
#define RTP_REMEMBERED 1024 /* Frames, which at 10 kHz is longer than that. */

/* What the control system knows in this cycle. */
typedef struct {
    int64_t shot;
    double time; /* s */
    int armed;   /* 1, 0, or -1 to leave the arming to the profile. */
    int last, test;
    double samples[RTP_SIGNALS];
    uint8_t is_new[RTP_SIGNALS]; /* 0 for a signal that has no new sample. */
} rtp_inputs;

/* Start with every byte 0. */
typedef struct {
    rtp_frame frame;
    int has_ended; /* This shot has had its `last` frame. */
} rtp_sender;

/* Start with every byte 0. The first four fields are the outputs. */
typedef struct {
    uint8_t fire;         /* This and the requests hold until the next shot. */
    uint8_t is_protected; /* A recent frame has a verdict that is ready, or an alarm. */
    uint8_t state;        /* Of that verdict, and RTP_INVALID if there is none. */
    uint8_t requests[RTP_MAX_DETECTORS]; /* In the order of the names given to rtp_judge. */

    struct { int64_t seq; double at; } sent[RTP_REMEMBERED];
    int64_t shot, seq; /* Of the last frame that was sent. */
    uint64_t instance;
    int64_t message; /* The highest of that instance. */
    int has_answer, is_ready, answer_state;
    double asked_at; /* When the frame of the newest verdict was sent. */
} rtp_watch;

/* Writes the next frame to `sender->frame`. A shot starts, with `seq` at 0, when its number
 * changes, or when the time goes back after `last`. */
void rtp_fill_frame(rtp_sender *sender, const rtp_inputs *inputs);

/* Call this for each frame that is sent. `now` is in seconds on a monotonic clock. */
void rtp_note_sent(rtp_watch *watch, int64_t shot, int64_t seq, double now);

/* Call this in each cycle, with the newest bytes that have come, also if they are the same again.
 * `names` are those of the detectors that request, with `_` for each byte that is no letter or
 * digit. If the verdict lacks one of them, there is no protection. */
void rtp_judge(rtp_watch *watch, const rtp_verdict *verdict, const char *const *names, int count,
               double now, double period);

#ifdef RTP_LIBRARY
/* Gives the frame to the library, or else tells it of the silence since `*accepted_at`. */
void rtp_answer(void *state, const rtp_frame *frame, double now, double *accepted_at,
                rtp_verdict *verdict);
#endif

#ifdef __cplusplus
}
#endif

#endif
