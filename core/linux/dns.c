#include "linux/dns.h"

#include <arpa/inet.h>
#include <resolv.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/thread.h"

struct lookup {
    char *name;
    int fd;
};

static void write_addresses(res_state resolver, const struct lookup *lookup, ns_type type) {
    unsigned char answer[NS_MAXMSG];
    int size = res_nsearch(resolver, lookup->name, ns_c_in, (int)type, answer, sizeof answer);
    ns_msg message;
    if (size < 0 || ns_initparse(answer, size, &message) < 0)
        return;
    ns_rr record;
    for (int index = 0; ns_parserr(&message, ns_s_an, index, &record) == 0; index++) {
        char text[INET6_ADDRSTRLEN];
        bool is_ipv4 = type == ns_t_a;
        if (ns_rr_type(record) == type &&
            ns_rr_rdlen(record) == (is_ipv4 ? NS_INADDRSZ : NS_IN6ADDRSZ) &&
            inet_ntop(is_ipv4 ? AF_INET : AF_INET6, ns_rr_rdata(record), text, sizeof text))
            dprintf(lookup->fd, "%s\n", text);
    }
}

static void *look_up(void *context) {
    SCOPED_FREE struct lookup *lookup = context;
    struct __res_state resolver = {0};
    if (res_ninit(&resolver) == 0) {
        write_addresses(&resolver, lookup, ns_t_a);
        write_addresses(&resolver, lookup, ns_t_aaaa);
        res_nclose(&resolver);
    }
    close(lookup->fd);
    free(lookup->name);
    return NULL;
}

struct error *dns_start_lookup(const char *name, int fd) {
    struct lookup *lookup = xcalloc(1, sizeof *lookup);
    *lookup = (struct lookup){xstrdup(name), fd};
    pthread_t thread;
    if (thread_start(&thread, look_up, lookup)) {
        pthread_detach(thread);
        return NULL;
    }
    struct error *error = error_errno("cannot start a thread");
    free(lookup->name);
    free(lookup);
    return error;
}
