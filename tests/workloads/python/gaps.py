"""gaps.py DEPTH THREADS reads the clock under DEPTH functions of as many files, beside THREADS that
sleep. It prints the median of each 500 interruptions, in nanoseconds."""
import sys
import threading
import time


def watch():
    gaps, now = [], time.monotonic_ns
    print("ready", flush=True)
    last = now()
    while True:
        gap = now() - last
        last += gap
        if gap > 4000:
            gaps.append(gap)
            if len(gaps) == 500:
                print(sorted(gaps)[250], flush=True)
                gaps.clear()
            last = now()


for _ in range(int(sys.argv[2])):
    threading.Thread(target=time.sleep, args=(3600,), daemon=True).start()
call = watch
for level in range(int(sys.argv[1])):
    call = eval(compile("lambda: inner()", "level%d.py" % level, "eval"), {"inner": call})
call()
