#include "cycle.h"

#include <math.h>
#include <string.h>

void rtp_fill_frame(rtp_sender *sender, const rtp_inputs *inputs) {
    rtp_frame *frame = &sender->frame;
    const int is_first = frame->layout != RTP_LAYOUT;
    const int repeats = sender->has_ended && inputs->time < frame->time;
    const int starts = is_first || inputs->shot != frame->shot || repeats;
    sender->has_ended = inputs->last || (sender->has_ended && !starts);

    frame->layout = RTP_LAYOUT;
    frame->armed = (int8_t)(inputs->armed < 0 ? -1 : inputs->armed != 0);
    frame->last = inputs->last != 0;
    frame->test = inputs->test != 0;
    frame->shot = inputs->shot;
    frame->seq = starts ? 0 : frame->seq + 1;
    frame->time = inputs->time;
    for (int signal = 0; signal < RTP_SIGNALS; signal++)
        frame->samples[signal] = inputs->is_new[signal] ? inputs->samples[signal] : NAN;
}

void rtp_note_sent(rtp_watch *watch, int64_t shot, int64_t seq, double now) {
    if (shot != watch->shot || seq < watch->seq) {
        watch->fire = 0;
        watch->has_answer = 0;
        memset(watch->requests, 0, sizeof watch->requests);
    }
    watch->shot = shot;
    watch->seq = seq;
    watch->sent[(uint64_t)seq % RTP_REMEMBERED].seq = seq;
    watch->sent[(uint64_t)seq % RTP_REMEMBERED].at = now;
}

static int is_named(const uint8_t *found, const char *name) {
    for (int at = 0; at < RTP_NAME_BYTES; at++) {
        const int byte = found[at], lower = byte | 0x20;
        const int is_kept = !byte || (byte >= '0' && byte <= '9') || (lower >= 'a' && lower <= 'z');
        if (name[at] != (is_kept ? byte : '_')) return 0;
        if (!byte) break;
    }
    return 1;
}

/* Returns 0 if the verdict lacks one of the detectors. */
static int take_requests(rtp_watch *watch, const rtp_verdict *verdict, const char *const *names,
                         int count) {
    int known = 0;
    for (int request = 0; request < count; request++) {
        for (int detector = 0; detector < RTP_MAX_DETECTORS; detector++) {
            if (!(verdict->detector_flags[detector] & RTP_REQUESTS)) continue;
            if (!is_named(verdict->detector_name + detector * RTP_NAME_BYTES, names[request])) continue;
            if (verdict->requests >> detector & 1) watch->requests[request] = 1;
            known++;
            break;
        }
    }
    return known == count;
}

void rtp_judge(rtp_watch *watch, const rtp_verdict *verdict, const char *const *names, int count,
               double now, double period) {
    const int is_verdict = verdict->layout == RTP_LAYOUT && verdict->state <= RTP_ALARM;
    if (is_verdict && (verdict->instance != watch->instance || verdict->message > watch->message)) {
        watch->instance = verdict->instance;
        watch->message = verdict->message;
        /* The last shot's alarm is still on its way when the next shot starts. */
        if (verdict->shot == watch->shot && verdict->seq <= watch->seq && !isnan(verdict->time)) {
            const uint64_t place = (uint64_t)verdict->seq % RTP_REMEMBERED;
            /* An alarm counts however late it is. */
            if (verdict->state == RTP_ALARM) watch->fire = 1;
            watch->is_ready = take_requests(watch, verdict, names, count) &&
                              (verdict->ready || verdict->state == RTP_ALARM);
            watch->has_answer = watch->sent[place].seq == verdict->seq;
            watch->asked_at = watch->sent[place].at;
            watch->answer_state = verdict->state;
        }
    }
    /* The next look is a period away. */
    const int is_fresh = watch->has_answer && now + period - watch->asked_at <= RTP_WATCHDOG;
    watch->state = (uint8_t)(is_fresh ? watch->answer_state : RTP_INVALID);
    watch->is_protected = watch->state != RTP_INVALID && watch->is_ready;
}

#ifdef RTP_LIBRARY
void rtp_answer(void *state, const rtp_frame *frame, double now, double *accepted_at,
                rtp_verdict *verdict) {
    if (rtp_step_at(state, frame, now, verdict)) {
        *accepted_at = now;
    } else {
        rtp_silence(state, now - *accepted_at, verdict);
    }
}
#endif
