/* Gives a client socket its CURVE keys, from the files that `rtpredict keys` writes. */
#include <stdio.h>
#include <stdlib.h>
#include <zmq.h>

static void set_key(void *socket, int option, const char *path, const char *pattern) {
    char line[256], key[41];
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file))
        if (sscanf(line, pattern, key) == 1 && zmq_setsockopt(socket, option, key, 41) == 0) {
            fclose(file);
            return;
        }
    fprintf(stderr, "cannot read the key from %s\n", path);
    exit(2);
}

/* The arguments are ENDPOINT, or ENDPOINT OWN.key_secret SERVICE.key. */
static void *client_socket(void *context, int type, int argc, char **argv) {
    if (argc != 2 && argc != 4) {
        fprintf(stderr, "usage: %s ENDPOINT [OWN.key_secret SERVICE.key]\n", argv[0]);
        exit(2);
    }
    void *socket = zmq_socket(context, type);
    /* All in ms. A subscriber must set no heartbeat: with a full queue, libzmq 4.3.5 aborts. */
    zmq_setsockopt(socket, ZMQ_HEARTBEAT_IVL, &(int){type == ZMQ_SUB ? 0 : 250}, sizeof(int));
    /* A publisher that hangs up on a frozen service loses the frames that are waiting for it. */
    zmq_setsockopt(socket, ZMQ_HEARTBEAT_TIMEOUT, &(int){10000}, sizeof(int));
    zmq_setsockopt(socket, ZMQ_SNDHWM, &(int){20000}, sizeof(int)); /* Messages. */
    zmq_setsockopt(socket, ZMQ_CONNECT_TIMEOUT, &(int){1000}, sizeof(int));
    zmq_setsockopt(socket, ZMQ_RECONNECT_IVL, &(int){20}, sizeof(int));
    zmq_setsockopt(socket, ZMQ_LINGER, &(int){100}, sizeof(int));
    if (argc == 4) {
        set_key(socket, ZMQ_CURVE_PUBLICKEY, argv[2], " public-key = \"%40s");
        set_key(socket, ZMQ_CURVE_SECRETKEY, argv[2], " secret-key = \"%40s");
        set_key(socket, ZMQ_CURVE_SERVERKEY, argv[3], " public-key = \"%40s");
    }
    return socket;
}
