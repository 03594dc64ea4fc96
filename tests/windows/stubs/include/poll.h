/* These names are apart from stubs.h, since Winsock has some of them. */
#pragma once

#define poll poll_one_pipe
#define pollfd pipe_poll
enum { POLLIN = 1 };
