/* The mitigation system's end, with its own watchdog for silence. A site replaces mitigate and
 * show. It fires once for each alarm, and nothing that the service says later takes that back.
 *
 *     cc -O2 -o receiver receiver.c -lzmq -lmsgpackc    (-lmsgpack-c from version 6)
 */
#include <msgpack.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "keys.h"

enum { SILENCE_MS = 80, REDIAL_MS = 1000, PRESENCE_MS = 10, TEXT = 64 };

static void mitigate(const char *detector) { printf("MITIGATE: %s\n", detector); }

/* "invalid" and "silent" both mean that there is no protection. */
static void show(const char *state) {
    static char shown[TEXT];
    if (strcmp(shown, state) != 0) puts(strcpy(shown, state));
}

static msgpack_object field(msgpack_object map, const char *name) {
    for (uint32_t i = 0; map.type == MSGPACK_OBJECT_MAP && i < map.via.map.size; i++) {
        const msgpack_object key = map.via.map.ptr[i].key;
        if (key.type == MSGPACK_OBJECT_STR && key.via.str.size == strlen(name) &&
            memcmp(key.via.str.ptr, name, key.via.str.size) == 0)
            return map.via.map.ptr[i].val;
    }
    return (msgpack_object){.type = MSGPACK_OBJECT_NIL};
}

static char *text(char out[TEXT], msgpack_object value) {
    const int is_text = value.type == MSGPACK_OBJECT_STR;
    snprintf(out, TEXT, "%.*s", is_text ? (int)value.via.str.size : 0, is_text ? value.via.str.ptr : "");
    return out;
}

static void act_on(const char *bytes, size_t size) {
    static char fired[TEXT];
    char word[TEXT];
    msgpack_unpacked verdict;
    msgpack_unpacked_init(&verdict);
    const int whole = msgpack_unpack_next(&verdict, bytes, size, NULL) == MSGPACK_UNPACK_SUCCESS;
    const msgpack_object version = field(verdict.data, "v"), alarm = field(verdict.data, "alarm");
    if (!whole || version.type != MSGPACK_OBJECT_POSITIVE_INTEGER || version.via.u64 != 1) {
        show("invalid");
    } else {
        if (alarm.type == MSGPACK_OBJECT_MAP && strcmp(fired, text(word, field(alarm, "id"))) != 0) {
            strcpy(fired, word);
            mitigate(text(word, field(alarm, "detector")));
        }
        show(text(word, field(verdict.data, "state")));
    }
    msgpack_unpacked_destroy(&verdict);
}

static long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    void *alarms = client_socket(zmq_ctx_new(), ZMQ_SUB, argc, argv);
    zmq_setsockopt(alarms, ZMQ_RCVTIMEO, &(int){SILENCE_MS}, sizeof(int));
    zmq_setsockopt(alarms, ZMQ_SUBSCRIBE, "", 0);
    if (zmq_connect(alarms, argv[1]) != 0) return perror(argv[1]), 2;
    char presence[TEXT];
    snprintf(presence, sizeof presence, "alive:%d-%ld", (int)getpid(), (long)time(NULL));
    zmq_msg_t message;
    zmq_msg_init(&message);
    for (long silent_ms = 0, shown_at = 0;;) {
        if (zmq_msg_recv(&message, alarms, 0) >= 0) {
            silent_ms = 0;
            act_on(zmq_msg_data(&message), zmq_msg_size(&message));
            /* Tells the service that this program, and not just its socket, is still reading. */
            if (now_ms() - shown_at >= PRESENCE_MS) {
                shown_at = now_ms();
                zmq_setsockopt(alarms, ZMQ_SUBSCRIBE, presence, strlen(presence));
            }
        } else if (zmq_errno() == EAGAIN) {
            show("silent");
            if ((silent_ms += SILENCE_MS) >= REDIAL_MS) { /* A dead link, or a refused key. */
                silent_ms = 0;
                zmq_disconnect(alarms, argv[1]);
                zmq_connect(alarms, argv[1]);
            }
        }
    }
}
