/* This name is apart from stubs.h, since Winsock has its arguments' names. */
#pragma once

#define socketpair(family, type, protocol, ends) socket_pair(ends)
