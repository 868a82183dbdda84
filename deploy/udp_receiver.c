/* The mitigation system's end over UDP, with its own watchdog for silence. A site replaces
 * mitigate, respond_softly and show. It fires once for each alarm, and nothing that the service
 * says later takes that back.
 *
 *     rtpredict layout --signals ip,bt,a_minor,r_major,kappa,n_edge,t_edge > rtpredict_layout.h
 *     cc -O2 -I. -o udp_receiver udp_receiver.c
 *     ./udp_receiver [--act-on-tests] OWN_ADDRESS ALARMS_PORT SERVICE_ADDRESS
 */
#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "latch.h"
#include "rtpredict_layout.h"

enum { SILENCE_MS = 80, ACKNOWLEDGE_MS = 10, INSTANCES = 8, SILENT = -1, TEST_ALARM = RTP_ALARM + 1 };

static int alarms;
static struct in_addr allowed;
static struct sockaddr_in service; /* Where the verdicts come from. */
static rtp_verdict newest;
static int newest_state;

static const char *name_of(int detector) {
    return (const char *)newest.detector_name + detector * RTP_NAME_BYTES;
}

static void mitigate(int detector) { printf("MITIGATE: %.*s\n", RTP_NAME_BYTES, name_of(detector)); }

static void respond_softly(int detector) { printf("REQUEST: %.*s\n", RTP_NAME_BYTES, name_of(detector)); }

/* "invalid" and "silent" both mean that there is no protection. */
static void show(int state) {
    static const char *const names[] = {"silent", "idle", "ok", "warning", "invalid", "alarm", "test alarm"};
    static int shown = SILENT - 1;
    if (state != shown) puts(names[(shown = state) + 1]);
}

/* The latest verdict of that run of the service, or zeros. A datagram can outlive its sender. */
static rtp_verdict *latest_of(uint64_t instance) {
    static rtp_verdict latest[INSTANCES];
    static unsigned count;
    for (int index = 0; index < INSTANCES; index++)
        if (latest[index].instance == instance) return &latest[index];
    return memset(&latest[count++ % INSTANCES], 0, sizeof *latest);
}

/* Acts on a verdict, unless it is a copy or has been overtaken. Returns 1 if it was new. */
static int act_on(const rtp_verdict *verdict) {
    rtp_verdict *const latest = latest_of(verdict->instance);
    if (verdict->message <= latest->message) return 0;
    const rtp_verdict before = *latest;
    newest = *latest = *verdict;
    const int has_alarm = newest.state == RTP_ALARM;
    const int counts = has_alarm && (!newest.alarm_test || acts_on_tests);
    if (counts && newest.alarm_number != before.alarm_number) mitigate(newest.alarm_detector);
    const int known = newest.shot == before.shot && newest.test == before.test ? before.requests : 0;
    for (int detector = 0; detector < RTP_MAX_DETECTORS; detector++)
        if ((newest.requests & ~known) >> detector & 1 && (!newest.test || acts_on_tests))
            respond_softly(detector);
    newest_state = has_alarm && !counts ? TEST_ALARM : newest.state;
    if (alarm_stands(newest.instance, newest.shot, has_alarm && !newest.alarm_test,
                     newest.armed && !newest.test && !newest.heartbeat))
        newest_state = RTP_ALARM;
    return 1;
}

/* Reads every datagram that is waiting. Returns 1 if one of them was a new verdict. */
static int read_waiting(void) {
    rtp_verdict verdict;
    struct sockaddr_in source;
    int heard = 0;
    for (ssize_t size; (size = recvfrom(alarms, &verdict, sizeof verdict, MSG_DONTWAIT | MSG_TRUNC,
                                        (struct sockaddr *)&source, &(socklen_t){sizeof source})) >= 0;) {
        const int is_verdict = size == sizeof verdict && verdict.layout == RTP_LAYOUT &&
                               verdict.state <= RTP_ALARM && verdict.alarm_detector < RTP_MAX_DETECTORS;
        if (source.sin_addr.s_addr == allowed.s_addr && is_verdict && act_on(&verdict))
            heard = 1, service = source;
    }
    return heard;
}

/* Gives the newest state, however seldom it is called, and acts on every alarm on the way there. */
static int receive(void) {
    static int64_t emptied_at;
    int64_t deadline = now_ms() + SILENCE_MS;
    for (;;) {
        const int heard = read_waiting();
        /* After a pause, the newest datagram may be the last of a service that has since died. */
        const int paused = now_ms() - emptied_at > SILENCE_MS;
        emptied_at = now_ms();
        if (heard && !paused) return newest_state;
        if (heard) deadline = emptied_at + SILENCE_MS;
        if (emptied_at >= deadline) return SILENT;
        poll(&(struct pollfd){alarms, POLLIN, 0}, 1, deadline - emptied_at);
    }
}

int main(int argc, char **argv) {
    struct sockaddr_in own = {.sin_family = AF_INET};
    read_test_flag(&argc, &argv);
    if (argc != 4 || inet_pton(AF_INET, argv[1], &own.sin_addr) != 1 || inet_pton(AF_INET, argv[3], &allowed) != 1)
        return fprintf(stderr, "usage: %s [--act-on-tests] OWN_ADDRESS ALARMS_PORT SERVICE_ADDRESS\n", argv[0]), 2;
    own.sin_port = htons(atoi(argv[2]));
    alarms = socket(AF_INET, SOCK_DGRAM, 0);
    if (bind(alarms, (struct sockaddr *)&own, sizeof own) != 0) return perror("bind"), 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int64_t acknowledged_at = 0;;) {
        const int state = receive();
        show(state);
        /* Any datagram sent back tells the service that this program is still reading. */
        if (state != SILENT && now_ms() - acknowledged_at >= ACKNOWLEDGE_MS) {
            acknowledged_at = now_ms();
            sendto(alarms, "alive", 5, MSG_DONTWAIT, (struct sockaddr *)&service, sizeof service);
        }
    }
}
