// Load for the stores, to be run in a store's network namespace.
//
//   customers PATH COUNT PAUSE REQUESTS
//
// Each of COUNT customers asks port 8080 for PATH for ever, and rests for PAUSE microseconds after
// each page. "ready" is printed after every REQUESTS pages. This program is also the store's
// supplier, on port 8081, who takes 50 ms over each call.
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    STORE_PORT = 8080,
    SUPPLIER_PORT = 8081,
    SUPPLIER_MICROSECONDS = 50000
};

static const char *path;
static useconds_t pause_microseconds;
static long pages_in_round;
static atomic_long pages;

static struct sockaddr_in loopback(uint16_t port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

// The store may still be opening its port.
static int enter_store(void) {
    struct sockaddr_in address = loopback(STORE_PORT);
    for (;; usleep(20000)) {
        int store = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(store, (struct sockaddr *)&address, sizeof address) == 0)
            return store;
        close(store);
    }
}

static void get_page(int store) {
    char page[4096] = "";
    dprintf(store, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", path);
    for (size_t size = 0; !strstr(page, "</html>");) {
        ssize_t more = read(store, page + size, sizeof page - 1 - size);
        if (more <= 0)
            errx(1, "the page is cut short: %s", page);
        size += (size_t)more;
    }
    if (!strstr(page, "HTTP/1.1 200"))
        errx(1, "the store failed: %s", page);
}

static void *shop(void *unused) {
    for (int store = enter_store();; usleep(pause_microseconds)) {
        get_page(store);
        if (++pages % pages_in_round == 0)
            puts("ready");
    }
    return unused;
}

static int open_supplier(void) {
    struct sockaddr_in address = loopback(SUPPLIER_PORT);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, 64))
        err(1, "port %d", SUPPLIER_PORT);
    return listener;
}

int main(int count, char **arguments) {
    if (count != 5)
        errx(2, "usage: customers PATH COUNT PAUSE REQUESTS");
    setlinebuf(stdout);
    path = arguments[1];
    pause_microseconds = (useconds_t)strtol(arguments[3], NULL, 10);
    pages_in_round = strtol(arguments[4], NULL, 10);
    int supplier = open_supplier();
    for (long left = strtol(arguments[2], NULL, 10); left > 0; left--)
        pthread_create(&(pthread_t){0}, NULL, shop, NULL);
    for (;;) {
        int call = accept(supplier, NULL, NULL);
        usleep(SUPPLIER_MICROSECONDS);
        send(call, "1", 1, MSG_NOSIGNAL);
        close(call);
    }
}
