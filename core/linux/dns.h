// Asks the name servers of resolv.conf. glibc's getaddrinfo would load the node's NSS modules.
#pragma once

#include "base/error.h"

// Looks `name` up in a thread, which writes a line to `fd` for each address and closes it. On
// failure the caller keeps `fd`.
MUST_CHECK struct error *dns_start_lookup(const char *name, int fd);
