/* Answers each frame with the frame itself, and computes nothing.
 *
 *     echo spin|yield|block FRAMES_ENDPOINT ALARMS_ENDPOINT [OWN.key_secret]
 */
#include <sched.h>
#include <string.h>

#include "../deploy/keys.h"

int main(int argc, char **argv) {
    void *context = zmq_ctx_new();
    void *frames = client_socket(context, ZMQ_SUB, 2, argv);
    void *alarms = client_socket(context, ZMQ_PUB, 2, argv);
    for (int i = 0; argc == 5 && i < 2; i++) {
        zmq_setsockopt(i ? frames : alarms, ZMQ_CURVE_SERVER, &(int){1}, sizeof(int));
        set_key(i ? frames : alarms, ZMQ_CURVE_SECRETKEY, argv[4], " secret-key = \"%40s");
    }
    zmq_setsockopt(frames, ZMQ_SUBSCRIBE, "", 0);
    if (zmq_bind(alarms, argv[3]) || zmq_connect(frames, argv[2])) return perror("echo"), 1;
    const int flags = strcmp(argv[1], "block") ? ZMQ_DONTWAIT : 0, yields = !strcmp(argv[1], "yield");
    zmq_msg_t message;
    zmq_msg_init(&message);
    for (;;)
        if (zmq_msg_recv(&message, frames, flags) >= 0) zmq_msg_send(&message, alarms, 0);
        else if (yields) sched_yield();
}
