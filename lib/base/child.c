#include "base/child.h"

#include "base/clock.h"
#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LINE_LIMIT = 1000, READS_A_TURN = 256, PIPE_BYTES = 1 << 20 };
static const double TERM_GRACE = 0.3;

bool child_is_runnable(const char *program, const char *directory) {
    const char *search = getenv("PATH");
    struct slice directories = slice_of(program[0] == '/'      ? "/"
                                        : strchr(program, '/') ? directory
                                        : search               ? search
                                                               : "/bin:/usr/bin");
    SCOPED(buffer) path = {0};
    bool found = false;
    while (!found && directories.length > 0) {
        buffer_set(&path, slice_split(&directories, strchr(program, '/') ? '\0' : ':'));
        buffer_printf(&path, "/%s", program);
        found = access(buffer_text(&path), X_OK) == 0;
    }
    return found;
}

static void close_end(int *end) {
    if (*end >= 0)
        close(*end);
    *end = -1;
}

/* `streams` is indexed by the child's descriptor numbers. */
static bool open_pipe(int stream, int *ours, int *streams) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *ours = ends[stream == STDIN_FILENO];
    streams[stream] = ends[stream != STDIN_FILENO];
    fcntl(*ours, F_SETFL, O_NONBLOCK);
    if (stream != STDERR_FILENO) /* it works on while we are busy; a refusal only costs speed */
        fcntl(*ours, F_SETPIPE_SZ, PIPE_BYTES);
    return true;
}

/* Returns 0, or the number of the error. */
static int spawn(pid_t *pid, const char *const *arguments, const char *directory,
                 const int *streams) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (streams[STDIN_FILENO] >= 0)
        posix_spawn_file_actions_adddup2(&actions, streams[STDIN_FILENO], STDIN_FILENO);
    else
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(
        &actions, streams[streams[STDOUT_FILENO] >= 0 ? STDOUT_FILENO : STDERR_FILENO],
        STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, streams[STDERR_FILENO], STDERR_FILENO);
    posix_spawn_file_actions_addchdir_np(&actions, directory);
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    /* A group of its own, so that a timeout ends its children too. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETSIGMASK);
    char *const *words; /* posix_spawnp changes none, although it does not declare that */
    memcpy(&words, &arguments, sizeof words);
    const int fault = words[0] != NULL
                          ? posix_spawnp(pid, words[0], &actions, &attributes, words, environ)
                          : ENOENT;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return fault;
}

bool child_start(struct child *child, const char *const *arguments, const char *directory,
                 enum child_use use, struct error *err) {
    int streams[] = {-1, -1, -1};
    child->input = child->output = child->log = -1;
    const bool has_pipes =
        open_pipe(STDERR_FILENO, &child->log, streams) &&
        (use == CHILD_LOGS || (open_pipe(STDIN_FILENO, &child->input, streams) &&
                               open_pipe(STDOUT_FILENO, &child->output, streams)));
    const int fault = has_pipes ? spawn(&child->pid, arguments, directory, streams) : errno;
    for (size_t i = 0; i < LENGTH(streams); i++)
        close_end(&streams[i]);
    if (fault == 0)
        return true;
    child->pid = 0;
    child_close(child, 0);
    return failure(err, ERROR_FAILED, "cannot start %s: %s", child->name, strerror(fault));
}

static void keep_last_line(struct child *child) {
    const struct slice line = slice_trim(buffer_slice(&child->line));
    if (line.length == 0 || child->is_mid_line)
        return;
    SCOPED(buffer) safe = {0};
    text_add_printable(&safe, line);
    text_hide_secrets(buffer_text(&safe));
    const struct slice start = text_prefix(slice_of(safe.data), sizeof child->last_line.text - 1);
    child->last_line = show("%.*s", (int)start.length, start.data);
}

static void log_pending_line(struct child *child) {
    keep_last_line(child);
    child->is_mid_line = child->line.length == LINE_LIMIT;
    if (child->line.length > 0)
        log_line(LOG_NOTICE, "%s: %s", child->name, buffer_text(&child->line));
    child->line.length = 0;
}

/* Through the log, so that secrets are hidden, and with --log-format json stderr stays JSON. */
void child_relay_log(struct child *child) {
    char bytes[4096];
    ssize_t count = 1;
    for (int reads = 0; child->log >= 0 && reads < READS_A_TURN &&
                        (count = read(child->log, bytes, sizeof bytes)) > 0;
         reads++) {
        for (ssize_t i = 0; i < count; i++) {
            if (bytes[i] != '\n')
                buffer_add_char(&child->line, bytes[i]);
            if (bytes[i] == '\n' || child->line.length == LINE_LIMIT)
                log_pending_line(child);
        }
    }
    if (count == 0)
        close_end(&child->log);
}

bool child_has_ended(struct child *child) {
    if (child->pid != 0 && waitpid(child->pid, &child->status, WNOHANG) != 0)
        child->pid = 0;
    return child->pid == 0;
}

bool child_failure(const struct child *child, struct error *err) {
    const int status = child->status;
    return WIFSIGNALED(status)
               ? failure(err, ERROR_FAILED, "%s was killed by signal %d", child->name,
                         WTERMSIG(status))
               : failure(err, ERROR_FAILED, "%s exited with %d", child->name, WEXITSTATUS(status));
}

/* It is not reaped here, so that its group's number cannot go to another process. */
static void linger(struct child *child, double seconds) {
    const double until = clock_now() + seconds;
    for (siginfo_t ended = {0}; clock_now() < until; poll(NULL, 0, 2)) {
        child_relay_log(child);
        waitid(P_PID, (id_t)child->pid, &ended, WEXITED | WNOHANG | WNOWAIT);
        if (ended.si_pid != 0)
            return;
    }
}

void child_close(struct child *child, double patience) {
    close_end(&child->input);
    if (child->pid != 0) {
        linger(child, patience);
        kill(-child->pid, SIGTERM);
        linger(child, TERM_GRACE);
        kill(-child->pid, SIGKILL);
        waitpid(child->pid, NULL, 0);
        child->pid = 0;
    }
    child_relay_log(child);
    log_pending_line(child);
    buffer_free(&child->line);
    close_end(&child->output);
    close_end(&child->log);
}
