/* A slow link for the benchmark: relay PORT TARGET_PORT MICROSECONDS passes TCP on loopback, and
 * holds every byte that long in each direction. It adds delay without limiting bandwidth. */
#include <malloc.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { CHUNK_BYTES = 256 << 10, CHUNKS = 256, BACKLOG = 64 };
static const int64_t SECOND = 1000000000;

struct chunk {
    int64_t due;
    size_t length;
    char *bytes;
};

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* Returns when `from` has ended and all of it was passed on, or when `to` has ended. */
static void carry(int from, int to, int64_t delay) {
    static struct chunk chunks[CHUNKS];
    mallopt(M_MMAP_THRESHOLD, 2 * CHUNK_BYTES); /* reuse chunks, to spare page faults */
    mallopt(M_TRIM_THRESHOLD, CHUNKS * CHUNK_BYTES);
    size_t received = 0, sent = 0;
    for (bool is_open = true, is_wanted = true; (is_open && is_wanted) || sent < received;) {
        const struct chunk *oldest = &chunks[sent % CHUNKS];
        const int64_t wait = sent < received ? oldest->due - now() : SECOND;
        if (wait <= 0) {
            is_wanted = send(to, oldest->bytes, oldest->length, MSG_NOSIGNAL) > 0;
            free(oldest->bytes);
            sent++;
            continue;
        }
        struct pollfd input = {is_open && received - sent < CHUNKS ? from : -1, POLLIN, 0};
        if (ppoll(&input, 1, &(struct timespec){wait / SECOND, wait % SECOND}, NULL) <= 0)
            continue;
        char *bytes = malloc(CHUNK_BYTES);
        const ssize_t length = bytes != NULL ? recv(from, bytes, CHUNK_BYTES, 0) : -1;
        is_open = length > 0;
        if (is_open)
            chunks[received++ % CHUNKS] = (struct chunk){now() + delay, (size_t)length, bytes};
        else
            free(bytes);
    }
}

static struct sockaddr_in loopback(const char *port) {
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)strtoul(port, NULL, 10)),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* Each direction has a process, so that a full socket holds up only its own. */
static void serve(int client, struct sockaddr_in target, int64_t delay) {
    const int server = socket(AF_INET, SOCK_STREAM, 0);
    if (server < 0 || connect(server, (const struct sockaddr *)&target, sizeof target) != 0)
        return;
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    const bool is_outbound = fork() == 0;
    const int from = is_outbound ? client : server, to = is_outbound ? server : client;
    carry(from, to, delay);
    shutdown(to, SHUT_WR);
}

int main(int count, char **arguments) {
    if (count != 4) {
        fputs("usage: relay PORT TARGET_PORT MICROSECONDS\n", stderr);
        return 2;
    }
    const struct sockaddr_in own = loopback(arguments[1]);
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, (const struct sockaddr *)&own, sizeof own) != 0 ||
        listen(listener, BACKLOG) != 0) {
        perror("relay");
        return 1;
    }
    signal(SIGCHLD, SIG_IGN);
    for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client)) {
        if (fork() == 0) {
            close(listener);
            serve(client, loopback(arguments[2]), strtoll(arguments[3], NULL, 10) * 1000);
            return 0;
        }
    }
    perror("relay");
    return 1;
}
