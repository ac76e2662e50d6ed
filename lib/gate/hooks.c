#include "gate/hooks.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LINE_LIMIT = 1000, READS_A_TURN = 256 };
static const double EXIT_POLL = 0.01, TERM_GRACE = 0.3;

struct child {
    const char *name;
    pid_t pid;
    int output;
    bool output_ended;
    struct buffer line;
};

static bool check_hook(const struct plan *plan, const struct settings *hook, struct error *err) {
    const char *word = NULL;
    for (size_t i = hook->count; i-- > 0;)
        if (!setting_get(&hook->at[i], &word, err))
            return false;
    if (word == NULL)
        return true;
    const char *search = getenv("PATH");
    struct slice directories = slice_of(word[0] == '/'      ? "/"
                                        : strchr(word, '/') ? plan->directory
                                        : search            ? search
                                                            : "/bin:/usr/bin");
    struct buffer path = {0};
    bool found = false;
    while (!found && directories.length > 0) {
        path.length = 0;
        buffer_add(&path, slice_split(&directories, strchr(word, '/') ? '\0' : ':'));
        buffer_printf(&path, "/%s", word);
        found = access(buffer_text(&path), X_OK) == 0;
    }
    buffer_free(&path);
    if (found)
        return true;
    error_set(err, ERROR_PLAN, "the hook %s is not an executable program",
              show_quoted(slice_of(word)).text);
    error_hint(
        err,
        "a hook is a list of arguments, such as [./shift, --fast]; paths are relative to the plan");
    return failure_at(err, hook->at[0].place);
}

bool hooks_check(const struct plan *plan, struct error *err) {
    return plan_key_steps(plan) == plan->rollout.count ||
           (check_hook(plan, &plan->hooks.traffic, err) &&
            check_hook(plan, &plan->hooks.abort, err));
}

static bool spawn(struct child *child, const struct plan *plan, const struct settings *hook,
                  struct error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return failure(err, ERROR_FAILED, "cannot start %s: %s", child->name, strerror(errno));
    struct arena arena = {0};
    char **arguments = arena_allocate(&arena, hook->count + 1, sizeof *arguments);
    for (size_t i = 0; i < hook->count; i++)
        arguments[i] = arena_printf(&arena, "%s", hook->at[i].text);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    posix_spawn_file_actions_addchdir_np(&actions, plan->directory);
    posix_spawnattr_t attributes;
    sigset_t ignored;
    sigemptyset(&ignored);
    sigaddset(&ignored, SIGPIPE);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &ignored);
    /* A group of its own, so that a timeout ends its children too. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
    const int status = hook->count > 0 ? posix_spawnp(&child->pid, arguments[0], &actions,
                                                      &attributes, arguments, environ)
                                       : ENOENT;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    arena_free(&arena);
    close(ends[1]);
    child->output = ends[0];
    fcntl(child->output, F_SETFL, O_NONBLOCK);
    if (status != 0)
        close(child->output);
    return status == 0 ||
           failure(err, ERROR_FAILED, "cannot start %s: %s", child->name, strerror(status));
}

static void log_output(struct child *child) {
    if (child->line.length > 0)
        log_line(LOG_NOTICE, "%s: %s", child->name, buffer_text(&child->line));
    child->line.length = 0;
}

/* Through the log, so that with --log-format json stderr stays JSON. */
static void relay_output(struct child *child) {
    char bytes[4096];
    ssize_t count = 1;
    for (int reads = 0;
         reads < READS_A_TURN && (count = read(child->output, bytes, sizeof bytes)) > 0; reads++) {
        for (ssize_t i = 0; i < count; i++) {
            if (bytes[i] != '\n')
                buffer_add_char(&child->line, bytes[i]);
            if (bytes[i] == '\n' || child->line.length == LINE_LIMIT)
                log_output(child);
        }
    }
    child->output_ended = count == 0;
}

static void stop(const struct child *child) {
    kill(-child->pid, SIGTERM);
    siginfo_t ended = {0};
    for (const double until = clock_now() + TERM_GRACE; ended.si_pid == 0 && clock_now() < until;
         poll(NULL, 0, 5))
        waitid(P_PID, (id_t)child->pid, &ended, WEXITED | WNOHANG | WNOWAIT);
    kill(-child->pid, SIGKILL);
    waitpid(child->pid, NULL, 0);
}

static bool await_exit(struct child *child, struct loop *loop, double timeout, struct error *err) {
    const double give_up_at = clock_now() + timeout;
    int status = 0;
    while (waitpid(child->pid, &status, WNOHANG) == 0) {
        const bool woke = loop_await(loop, child->output_ended ? -1 : child->output, POLLIN,
                                     clock_now() + EXIT_POLL, err);
        relay_output(child);
        if ((woke || err->kind == ERROR_OUTAGE) && clock_now() < give_up_at)
            continue;
        if (woke || err->kind == ERROR_OUTAGE)
            error_set(err, ERROR_FAILED, "%s did not end within hooks.timeout, %s", child->name,
                      show_duration(timeout).text);
        stop(child);
        return false;
    }
    if (WIFSIGNALED(status))
        return failure(err, ERROR_FAILED, "%s was killed by signal %d", child->name,
                       WTERMSIG(status));
    return WEXITSTATUS(status) == 0 ||
           failure(err, ERROR_FAILED, "%s exited with %d", child->name, WEXITSTATUS(status));
}

static bool run_hook(const char *name, const struct plan *plan, const struct settings *hook,
                     double percent, struct loop *loop, struct error *err) {
    struct child child = {.name = name};
    setenv("PREHEAT_TRAFFIC_PERCENT", show("%g", percent).text, 1);
    if (!spawn(&child, plan, hook, err))
        return false;
    const bool ok = await_exit(&child, loop, plan->hooks.timeout, err);
    relay_output(&child);
    log_output(&child);
    buffer_free(&child.line);
    close(child.output);
    return ok;
}

bool hook_shift_traffic(struct session *session, double percent, struct error *err) {
    return run_hook("hooks.traffic", session->plan, &session->plan->hooks.traffic, percent,
                    &session->loop, err);
}

void hook_abort(struct session *session, double percent) {
    const struct plan *plan = session->plan;
    if (plan->hooks.abort.count == 0) {
        session_warn(session, "traffic may stay at %g%%: the plan has no hooks.abort", percent);
        return;
    }
    struct loop loop = {.deadline = NEVER, .closing = true};
    struct error err;
    log_line(LOG_INFO, "running hooks.abort");
    if (!run_hook("hooks.abort", plan, &plan->hooks.abort, percent, &loop, &err))
        session_warn(session, "%s, so traffic may stay at %g%%", err.message, percent);
    loop_free(&loop);
}
