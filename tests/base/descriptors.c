/* The library's files in a host that has closed a standard stream. */
#include "tests/support/rows.h"

#include <fcntl.h>
#include <unistd.h>

static const struct {
    const char *name;
    int descriptor;
} streams[] = {
    {.name = "stdin", .descriptor = STDIN_FILENO},
    {.name = "stdout", .descriptor = STDOUT_FILENO},
    {.name = "stderr", .descriptor = STDERR_FILENO},
};

TEST_ROWS(no_file_takes_the_place_of_a_closed_stream, streams)
{
    int saved = dup(row->descriptor);
    close(row->descriptor);
    const sn_file *named = sn_file_open(cx, scratch("log"), O_WRONLY | O_CREAT);
    const sn_file *anonymous = sn_file_anonymous(cx);
    bool still_closed = fcntl(row->descriptor, F_GETFD) < 0;
    dup2(saved, row->descriptor);
    close(saved);

    expect_ok();
    expect(still_closed);
    expect(fcntl(named->descriptor, F_GETFD) == FD_CLOEXEC);
    expect(fcntl(anonymous->descriptor, F_GETFD) == FD_CLOEXEC);
}
