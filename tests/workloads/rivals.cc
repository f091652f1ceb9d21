// Functions whose names are nearly the same, and recursion. Each gets about a ninth of the time.
#include <cstdio>
#include <map>
#include <string>
#include <unistd.h>

namespace shop::detail {
namespace {
void spin() {
    for (volatile int turn = 0; turn < 3000000; turn = turn + 1) {
    }
}
} // namespace

using Prices = std::map<std::string, long>;

void price(const Prices &, int) {
    spin();
}

void price(const Prices &, double) {
    spin();
}

void price(const Prices &, const char *) {
    spin();
}

template <typename Table, bool is_deep> struct Executor {
    static void visit(int depth) {
        if (depth == 0)
            spin();
        else if (depth % 2)
            visit(depth - 1);
        else
            descend(depth - 1);
    }

    static void descend(int depth) {
        if (is_deep && depth == 1) {
            spin();
            spin();
        }
        visit(depth);
    }
};

void serve() {
    price({}, 1);
    price({}, 1.0);
    price({}, "1");
    Executor<Prices, true>::visit(6);
    Executor<Prices, false>::visit(6);
    [] { spin(); }();
    [] { spin(); }();
}
} // namespace shop::detail

int main() {
    alarm(120);
    std::puts("ready");
    std::fflush(stdout);
    for (;;)
        shop::detail::serve();
}
