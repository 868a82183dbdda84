/* Plays events where a library that broke its promises would be killed.
 *
 * - The kernel allows no system call from just before rtp_init until the last event.
 * - The allocator of libc is replaced by one that traps in that time.
 * - The state, the frame and the verdict each end at a page that cannot be touched.
 * - Before each event the state moves to another address, and a second state takes another event.
 */
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rtpredict.h"

typedef struct { int64_t silent; double seconds; rtp_frame frame; } event;
typedef struct { int64_t accepted; rtp_verdict verdict; } answer;

void *malloc(size_t size) { (void)size; __builtin_trap(); }
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *old, size_t size) { (void)old; return malloc(size); }
void free(void *old) { (void)old; __builtin_trap(); }

static void *guarded(size_t size) {
    size_t page = sysconf(_SC_PAGESIZE), pages = (size + page - 1) / page * page;
    char *start = mmap(0, pages + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(start + page, pages, PROT_READ | PROT_WRITE);
    return start + page + pages - size;
}

static int play(void *state, const event *next, rtp_frame *frame, rtp_verdict *verdict) {
    *frame = next->frame;
    if (!next->silent) return rtp_step_at(state, frame, next->seconds, verdict);
    rtp_silence(state, next->seconds, verdict);
    return 1;
}

/* Standard input and output are files. With any argument, it makes a system call itself. */
int main(int arguments, char **values) {
    struct stat input;
    fstat(0, &input);
    size_t count = input.st_size / sizeof(event), size = rtp_size();
    const event *events = mmap(0, input.st_size, PROT_READ, MAP_PRIVATE, 0, 0);
    if (ftruncate(1, count * sizeof(answer))) return 2;
    answer *answers = mmap(0, count * sizeof(answer), PROT_WRITE, MAP_SHARED, 1, 0);
    void *places[2] = {guarded(size), guarded(size)}, *other = guarded(size);
    rtp_frame *frame = guarded(sizeof *frame);
    rtp_verdict *verdict = guarded(sizeof *verdict), unused;
    uint32_t *short_frame = guarded(offsetof(rtp_frame, samples));

    struct sock_filter only_exit[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
    };
    struct sock_fprog filter = {4, only_exit};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        return 77;
    if (arguments > 1 && values[1]) syscall(SYS_getppid);

    memset(places[0], 0xff, size);
    rtp_init(places[0]);
    rtp_init(other);
    *short_frame = RTP_LAYOUT + 1;
    if (rtp_step(other, (rtp_frame *)short_frame, &unused)) _exit(3);
    for (size_t index = 0; index < count; index++) {
        void *from = places[index % 2], *to = places[1 - index % 2];
        memcpy(to, from, size);
        memset(from, 0xff, size);
        play(other, &events[count - 1 - index], frame, &unused);
        answers[index].accepted = play(to, &events[index], frame, verdict);
        answers[index].verdict = *verdict;
    }
    _exit(0);
}
