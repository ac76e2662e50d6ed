#include "base/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { UNNOTICED_SECONDS = 2 };

static atomic_int received;
static int wake_pipe[2] = {-1, -1};

static void on_stop(int number) {
    int none = 0;
    if (!atomic_compare_exchange_strong(&received, &none, number))
        return;
    /* A DNS lookup cannot be interrupted. If the job does not react, the alarm ends it. */
    alarm(UNNOTICED_SECONDS);
    if (write(wake_pipe[1], "", 1) != 1)
        _exit(128 + number);
}

static void on_alarm(int number) {
    _exit(128 + (received != 0 ? received : number));
}

void signals_install(void) {
    if (pipe2(wake_pipe, O_CLOEXEC | O_NONBLOCK) != 0)
        abort();
    const struct sigaction stop = {.sa_handler = on_stop};
    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGINT, &stop, NULL);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaction(SIGHUP, &stop, NULL);
    signal(SIGALRM, on_alarm);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* inherited as ignored, it would hide a hook's exit status */
}

int signals_received(void) {
    return received;
}

bool signals_check(struct error *err) {
    if (received == 0)
        return true;
    alarm(0);
    return failure(err, ERROR_INTERRUPTED, "stopped by SIG%s", sigabbrev_np(received));
}

int signals_descriptor(void) {
    return wake_pipe[0];
}
