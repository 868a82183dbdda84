/* The control system's end over UDP: a frame every 10 ms. It plays one made-up shot whose edge
 * cools through the collisionality limit. A site replaces fill_samples and the loop's bounds.
 *
 *     rtpredict layout --signals ip,bt,a_minor,r_major,kappa,n_edge,t_edge > rtpredict_layout.h
 *     cc -O2 -I. -o udp_publisher udp_publisher.c
 *     ./udp_publisher SERVICE_ADDRESS FRAMES_PORT
 */
#include <arpa/inet.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "rtpredict_layout.h"

enum { SHOT = 1, FRAMES = 100, PERIOD_NS = 10000000 };

/* SI units and eV. A signal with no new sample stays NaN. */
static void fill_samples(double *samples, double time) {
    for (int i = 0; i < RTP_SIGNALS; i++) samples[i] = NAN;
    samples[RTP_SAMPLE_ip] = 1e6 + 1e3 * time;
    samples[RTP_SAMPLE_bt] = 2.0;
    samples[RTP_SAMPLE_a_minor] = 0.6;
    samples[RTP_SAMPLE_r_major] = 1.67;
    samples[RTP_SAMPLE_kappa] = 1.8;
    samples[RTP_SAMPLE_n_edge] = 3e19 + 1e17 * time;
    samples[RTP_SAMPLE_t_edge] = 250 - 200 * time;
}

int main(int argc, char **argv) {
    struct sockaddr_in service = {.sin_family = AF_INET};
    if (argc != 3 || inet_pton(AF_INET, argv[1], &service.sin_addr) != 1)
        return fprintf(stderr, "usage: %s SERVICE_ADDRESS FRAMES_PORT\n", argv[0]), 2;
    service.sin_port = htons(atoi(argv[2]));
    const int frames = socket(AF_INET, SOCK_DGRAM, 0);

    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (int seq = 0; seq < FRAMES; seq++) {
        rtp_frame frame = {.layout = RTP_LAYOUT, .armed = 1, .last = seq == FRAMES - 1};
        frame.shot = SHOT, frame.seq = seq, frame.time = seq * (PERIOD_NS / 1e9);
        fill_samples(frame.samples, frame.time);
        if (sendto(frames, &frame, sizeof frame, MSG_DONTWAIT, (struct sockaddr *)&service,
                   sizeof service) < 0)
            perror("sendto");

        due.tv_nsec += PERIOD_NS; /* An absolute schedule, so that no delay adds up. */
        due.tv_sec += due.tv_nsec / 1000000000;
        due.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
    return 0;
}
