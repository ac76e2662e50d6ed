#include "redis/dump_server.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define LINK_NAME "dump.rdb"
#define SOCKET_NAME "socket"
enum { HEADER_BYTES = 9, REMOVAL_TRIES = 100, REMOVAL_PAUSE_MS = 10 };
static const double LOAD_POLL = 0.01;
static const char *const programs[] = {"redis-server", "valkey-server"};

/* A dump begins with its format, such as REDIS0011 or VALKEY080. */
static bool read_format(const char *path, char format[static HEADER_BYTES + 1], struct error *err) {
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return failure(err, ERROR_PLAN, "cannot read %s: %s", path, strerror(errno));
    struct stat status;
    const bool is_plain = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
    const bool has_header = is_plain && read(file, format, HEADER_BYTES) == HEADER_BYTES;
    close(file);
    if (!is_plain) {
        error_set(err, ERROR_PLAN, "%s is not a plain file", path);
        return failure_hint(err, "save the dump to a file, and name that");
    }
    if (has_header && fnmatch("@(REDIS|VALKEY)+([0-9])", format, FNM_EXTMATCH) == 0 &&
        strlen(format) == HEADER_BYTES)
        return true;
    error_set(err, ERROR_PLAN,
              "%s is not a Redis dump: it does not begin with REDIS or VALKEY and a version", path);
    return failure_hint(err, "unpack it if it is compressed; redis-cli --rdb FILE makes a dump");
}

static bool make_directory(struct dump_server *server, const char *path, struct error *err) {
    char *directory = arena_printf(&server->arena, "%s/preheat-XXXXXX", temporary_directory());
    const size_t length = (size_t)snprintf(server->address.host, sizeof server->address.host,
                                           "%s/" SOCKET_NAME, directory);
    const bool fits = length < sizeof((struct sockaddr_un *)0)->sun_path;
    if (!fits || mkdtemp(directory) == NULL) {
        error_set(err, ERROR_FAILED, "cannot make a directory for the server's socket in %s: %s",
                  temporary_directory(), strerror(fits ? errno : ENAMETOOLONG));
        return failure_hint(err, "set TMPDIR to a writable directory with a short path");
    }
    memcpy(server->address.host, directory, strlen(directory));
    server->directory = directory;
    server->link = arena_printf(&server->arena, "%s/" LINK_NAME, directory);
    char target[PATH_MAX];
    return (realpath(path, target) != NULL && symlink(target, server->link) == 0) ||
           failure(err, ERROR_FAILED, "cannot link to %s from %s: %s", path, directory,
                   strerror(errno));
}

static bool remove_directory(const struct dump_server *server) {
    unlink(server->link);
    unlink(server->address.host);
    return rmdir(server->directory) == 0;
}

/* SIGKILL or a crash runs none of preheat's code, but it closes the pipe. The cleaner has a session
 * of its own, so that a signal to preheat's group spares it. */
static bool start_cleaner(struct dump_server *server, struct error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return failure(err, ERROR_FAILED, "cannot make a pipe: %s", strerror(errno));
    const pid_t cleaner = fork();
    if (cleaner == 0) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_SETMASK, &all, NULL);
        setsid();
        close(ends[1]);
        if (read(ends[0], &(char){0}, 1) == 0)
            kill(-server->child.pid, SIGKILL);
        for (int tries = 0; tries < REMOVAL_TRIES && !remove_directory(server); tries++)
            poll(NULL, 0, REMOVAL_PAUSE_MS);
        _exit(0);
    }
    if (cleaner < 0) {
        error_set(err, ERROR_FAILED, "cannot start a process: %s", strerror(errno));
        close(ends[1]);
    } else {
        server->cleaner = cleaner;
        server->cleaner_pipe = ends[1];
    }
    close(ends[0]);
    return cleaner > 0;
}

static void end_processes(struct dump_server *server) {
    if (server->child.name != NULL)
        child_close(&server->child, 0);
    if (server->cleaner == 0)
        return;
    kill(server->cleaner, SIGKILL);
    waitpid(server->cleaner, NULL, 0);
    close(server->cleaner_pipe);
    server->cleaner = 0;
}

/* The rest of the first line of the server's log that has `words`, or NULL data. */
static struct slice logged(struct dump_server *server, const char *words) {
    const char *found = strcasestr(buffer_text(&server->log), words);
    return (struct slice){found, found != NULL ? strcspn(found, "\n") : 0};
}

static void read_log(struct dump_server *server) {
    char bytes[4096];
    for (ssize_t count; (count = read(server->child.output, bytes, sizeof bytes)) > 0;)
        buffer_add(&server->log, (struct slice){bytes, (size_t)count});
    child_relay_log(&server->child);
}

static bool load(struct dump_server *server, const char *program, struct loop *loop,
                 struct error *err) {
    const struct shown databases = show("%d", DUMP_DATABASES);
    const char *const arguments[] = {program,
                                     "--port",
                                     "0",
                                     "--unixsocket",
                                     SOCKET_NAME,
                                     "--unixsocketperm",
                                     "600",
                                     "--save",
                                     "",
                                     "--appendonly",
                                     "no",
                                     "--dbfilename",
                                     LINK_NAME,
                                     "--databases",
                                     databases.text,
                                     NULL};
    server->child = (struct child){.name = program};
    server->log.length = 0;
    if (!child_start(&server->child, arguments, server->directory, CHILD_ANSWERS, err) ||
        !start_cleaner(server, err))
        return false;
    for (;;) {
        const bool has_ended = child_has_ended(&server->child);
        read_log(server);
        if (has_ended)
            return child_failure(&server->child, err);
        if (logged(server, "ready to accept connections").data != NULL)
            break;
        if (!loop_sleep(loop, LOAD_POLL, err))
            return false;
    }
    const struct slice age = logged(server, "RDB age ");
    server->dump_age = age.data != NULL ? strtod(age.data + strlen("RDB age "), NULL) : (double)NAN;
    return true;
}

static bool lacks_format(struct dump_server *server) {
    return logged(server, "Can't handle RDB format version").data != NULL ||
           logged(server, "Wrong signature").data != NULL;
}

/* The log is not quoted, because for a damaged dump it may hold keys and values. */
static bool explain(struct dump_server *server, const char *path, const char *format,
                    struct error *err) {
    const char *program = server->child.name;
    if (lacks_format(server)) {
        error_set(err, ERROR_FAILED, "%s has the format %s, which is too new for the %s on PATH",
                  path, format, program);
        return failure_hint(err, "put a server first on PATH that is of the same kind as the one "
                                 "that wrote the dump, and at least as new");
    }
    error_prefix(err, "cannot load %s", path);
    if (logged(server, "module data").data != NULL)
        return failure_hint(err, "it holds a module's data; audit a server that has the module");
    if (WIFSIGNALED(server->child.status) && WTERMSIG(server->child.status) == SIGKILL)
        return failure_hint(err, "this machine needs the memory to hold all of the dump's keys");
    return failure_hint(err, "it may be cut short or damaged; redis-check-rdb FILE says where");
}

bool dump_server_start(struct dump_server *server, const char *path, struct loop *loop,
                       struct error *err) {
    char format[HEADER_BYTES + 1] = "";
    if (!read_format(path, format, err) || !make_directory(server, path, err))
        return false;
    for (size_t i = 0; i < LENGTH(programs); i++) {
        if (!child_is_runnable(programs[i], "."))
            continue;
        end_processes(server);
        if (load(server, programs[i], loop, err))
            return true;
        if (server->child.pid != 0 || server->cleaner == 0) /* it is not the server that gave up */
            return false;
        if (!lacks_format(server))
            break;
    }
    if (server->child.name != NULL)
        return explain(server, path, format, err);
    error_set(err, ERROR_FAILED,
              "reading a dump needs redis-server or valkey-server, and neither is on PATH");
    return failure_hint(err, "install one; it need not be running");
}

void dump_server_stop(struct dump_server *server) {
    end_processes(server);
    if (server->directory != NULL)
        remove_directory(server);
    buffer_free(&server->log);
    arena_free(&server->arena);
}
