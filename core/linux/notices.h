// The kernel's notices about processes that are not our children. No process waits for them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "linux/proc_scan.h"

struct crash {
    uint32_t pid;
    int signal;
};

typedef VECTOR(struct crash) crash_list;

// A descriptor that is readable when someone has begun to execute `file`; -1 where not allowed.
int exec_notices_open(int file, bool is_library);

// Appends the processes, whose exec may still be under way or fail. False if some were missed.
bool exec_notices_read(int notices, id_list *pids);

// A descriptor that is readable when any thread has died of a fault; -1 where not allowed.
int crash_notices_open(void);
void crash_notices_close(int notices);

// Appends a crash for each such thread.
void crash_notices_read(int notices, crash_list *crashes);
