// Runs a cmocka test on each interpreter, whose path below the tools' folder is then its state.
// Without one it is Debian's 3.11.
#pragma once

#define ON_PYTHON(version, path, test)                                                             \
    { "Python " version ": " #test, test, NULL, NULL, path }
#define ON_EACH_PYTHON(test)                                                                       \
    ON_PYTHON("3.8", "python38/bin/python3", test),                                                \
        ON_PYTHON("3.10", "python310/bin/python3", test), ON_PYTHON("3.11", NULL, test),           \
        ON_PYTHON("3.12", "python312/bin/python3", test),                                          \
        ON_PYTHON("3.14t", "python314t/bin/python3", test)

#define DEBIAN_PYTHON "/usr/bin/python3"
