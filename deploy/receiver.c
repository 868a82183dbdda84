/* The mitigation system's end, with its own watchdog for silence. A site replaces mitigate and
 * show. It fires once for each alarm, and nothing that the service says later takes that back.
 *
 *     cc -O2 -o receiver receiver.c -lzmq -lmsgpackc    (-lmsgpack-c from version 6)
 *     ./receiver [--act-on-tests] ENDPOINT [OWN.key_secret SERVICE.key]
 */
#include <msgpack.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "keys.h"
#include "latch.h"

enum { SILENCE_MS = 80, RECONNECT_MS = 1000, PRESENCE_MS = 10, TEXT = 64 };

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

static int is_true(msgpack_object value) { return value.type == MSGPACK_OBJECT_BOOLEAN && value.via.boolean; }

/* Fires for a new alarm, and copies the verdict's state. */
static void act_on(const char *bytes, size_t size, char state[TEXT]) {
    static char fired[TEXT];
    char word[TEXT];
    msgpack_unpacked verdict;
    msgpack_unpacked_init(&verdict);
    const int whole = msgpack_unpack_next(&verdict, bytes, size, NULL) == MSGPACK_UNPACK_SUCCESS;
    const msgpack_object version = field(verdict.data, "v"), alarm = field(verdict.data, "alarm");
    if (!whole || version.type != MSGPACK_OBJECT_POSITIVE_INTEGER || version.via.u64 != 1) {
        strcpy(state, "invalid");
    } else {
        const int has_alarm = alarm.type == MSGPACK_OBJECT_MAP, is_test = is_true(field(alarm, "test"));
        const int counts = has_alarm && (!is_test || acts_on_tests);
        if (counts && strcmp(fired, text(word, field(alarm, "id"))) != 0) {
            strcpy(fired, word);
            mitigate(text(word, field(alarm, "detector")));
        }
        text(state, field(verdict.data, "state"));
        if (has_alarm && !counts) strcpy(state, "test alarm");
        const int is_real_armed_frame = is_true(field(verdict.data, "armed")) &&
            !is_true(field(verdict.data, "test")) && !is_true(field(verdict.data, "heartbeat"));
        const uint64_t instance = strtoull(text(word, field(verdict.data, "instance")), NULL, 16);
        if (alarm_stands(instance, field(verdict.data, "shot").via.i64, has_alarm && !is_test, is_real_armed_frame))
            strcpy(state, "alarm");
    }
    msgpack_unpacked_destroy(&verdict);
}

/* Reads one message and acts on it. Returns 0 if none came. */
static int take(void *alarms, int flags, char state[TEXT]) {
    zmq_msg_t message;
    zmq_msg_init(&message);
    const int came = zmq_msg_recv(&message, alarms, flags) >= 0;
    if (came) act_on(zmq_msg_data(&message), zmq_msg_size(&message), state);
    zmq_msg_close(&message);
    return came;
}

/* Gives the newest state, however seldom it is called, and acts on every alarm on the way there.
 * Returns 0 after SILENCE_MS without a message. */
static int receive(void *alarms, char state[TEXT]) {
    static int64_t emptied_at;
    for (;;) {
        const int heard = take(alarms, 0, state);
        while (heard && take(alarms, ZMQ_DONTWAIT, state)) {}
        /* After a pause, the newest message may be the last of a service that has since died. */
        const int paused = now_ms() - emptied_at > SILENCE_MS;
        emptied_at = now_ms();
        if (!heard || !paused) return heard;
    }
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    read_test_flag(&argc, &argv);
    void *alarms = client_socket(zmq_ctx_new(), ZMQ_SUB, argc, argv);
    zmq_setsockopt(alarms, ZMQ_RCVTIMEO, &(int){SILENCE_MS}, sizeof(int));
    zmq_setsockopt(alarms, ZMQ_SUBSCRIBE, "", 0);
    if (zmq_connect(alarms, argv[1]) != 0) return perror(argv[1]), 2;
    char presence[TEXT], state[TEXT];
    snprintf(presence, sizeof presence, "alive:%d-%ld", (int)getpid(), (long)time(NULL));
    for (int64_t silent_ms = 0, acknowledged_at = 0;;) {
        if (receive(alarms, state)) {
            silent_ms = 0;
            show(state);
            /* Tells the service that this program, and not just its socket, is still reading. */
            if (now_ms() - acknowledged_at >= PRESENCE_MS) {
                acknowledged_at = now_ms();
                zmq_setsockopt(alarms, ZMQ_SUBSCRIBE, presence, strlen(presence));
            }
        } else {
            show("silent");
            if ((silent_ms += SILENCE_MS) >= RECONNECT_MS) { /* A dead link, or a refused key. */
                silent_ms = 0;
                zmq_disconnect(alarms, argv[1]);
                zmq_connect(alarms, argv[1]);
            }
        }
    }
}
