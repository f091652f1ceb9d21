-- Every code of an error or a finding. `make docs` writes docs/troubleshooting.md from this table.
--
-- A group is one table of that page. A row has its `code` (several, with spaces between them) and
-- a cell for each of the group's `columns`: `kind`, `status`, `cause` and `remedy`.
return {
  {
    title = "The quality of a profile",
    text = [[
These findings come from the profile's own figures. The percentages are shares of the samples'
weight. `jit-code-unnamed`, `symbols-missing` and `kernel-symbols-hidden` count together towards the
[limit of 10%](bundle.md#the-verdict). `cpu-unaccounted`, `idle` and `few-samples` do not
apply to [captures of waits](waits.md).]],
    columns = { "kind", "cause", "remedy" },
    {
      code = "samples-lost",
      kind = "reason above 1%, else note",
      cause = "The kernel dropped samples, usually because a ring buffer was full.",
      remedy = "Lower `-F`, or raise `--ring-memory`. Allow more locked memory if the message says so.",
    },
    {
      code = "sampling-throttled",
      kind = "reason",
      cause = "The kernel paused sampling because it cost too much.",
      remedy = "Lower `-F`.",
    },
    {
      code = "counter-shared",
      kind = "reason from 10% of the time",
      cause = "Other tools use the CPU's hardware counters too, so the event was not sampled for part of the time.",
      remedy = "Stop those tools, or leave out `--event`.",
    },
    {
      code = "cpu-unaccounted",
      kind = "reason",
      cause = "The samples add up to over 10% more or less CPU time than the kernel counted for the target, after allowing for two ticks of its counters.",
      remedy = "If the target has short-lived threads, give `--scope cgroup`.",
    },
    {
      code = "bytes-unaccounted",
      kind = "reason",
      cause = "In `alloc`, the samples miss over 10% of the bytes that the JVM counted, and over 8 MiB.",
      remedy = "Give a longer `-d`, or raise `--max-hits`.",
    },
    {
      code = "probes-paused",
      kind = "note; reason if the profile is then as coarse as one of under 100 samples",
      cause = "In `alloc`, jitprof removed the probes for part of the time, to limit their cost.",
      remedy = "Raise `--max-hits`, which slows the target more.",
    },
    {
      code = "split-unchecked",
      kind = "note",
      cause = "`alloc` cannot check how the bytes of a strictly periodic loop are split among its classes and methods.",
      remedy = "Check such a loop with a profiler that samples inside the JVM.",
    },
    {
      code = "switches-costly",
      kind = "reason if it ended the capture, else note",
      cause = "In a capture of waits, the target made over 50,000 context switches a second for each busy core. Recording them slows it down.",
      remedy = "Give `-d` to sample for longer at that cost.",
    },
    {
      code = "cpu-came-online",
      kind = "reason; note if 90% of the CPU time is accounted for",
      cause = "A CPU came online during the capture, and was not sampled.",
      remedy = "Capture again.",
    },
    {
      code = "processes-unsampled",
      kind = "reason",
      cause = "Over 10% of the CPU time was used by the target's child processes, or by the rest of its pod or container.",
      remedy = "Give `--children`, or profile the process that the message names.",
    },
    {
      code = "jit-code-unnamed",
      kind = "reason above 10%, or above 5% of 100 samples or more; note above 1%",
      cause = "jitprof could not name some JIT-compiled code with certainty.",
      remedy = "Use the recipe `auto`, or follow the message, which depends on the runtime.",
    },
    {
      code = "symbols-missing",
      kind = "reason above 10%, note above 1%",
      cause = "Some programs or libraries have no symbols.",
      remedy = "Install their debug packages, or give [`--debug-dir`](usage.md#stripped-code). For .NET, use [Microsoft's symbols](dotnet.md#the-runtimes-own-time).",
    },
    {
      code = "kernel-symbols-hidden",
      kind = "reason above 10%, note above 1%",
      cause = "The setting `kernel.kptr_restrict` hides kernel addresses.",
      remedy = "Run with CAP_SYSLOG. If the setting is 2, it hides them even from root.",
    },
    {
      code = "stacks-incomplete",
      kind = "reason",
      cause = "Over 10% of the stacks may be incomplete. Self time is still right. The manifest's `coverage.unrooted` lists the causes.",
      remedy = "Follow the message.",
    },
    {
      code = "waits-without-stack",
      kind = "reason above 10%, else note",
      cause = "jitprof could not read the stacks of some [blocked threads](waits.md#threads-that-never-wake), or threads ran or waited too briefly to be sampled.",
      remedy = "Run as root, with a longer `-d`. For `wall`, a higher `-F` also helps.",
    },
    {
      code = "waits-unseen",
      kind = "note",
      cause = "A virtual thread or a goroutine can wait without blocking a thread, and jitprof does not see such waits.",
      remedy = "Use `jcmd PID Thread.dump_to_file FILE`, or Go's own block profile.",
    },
    {
      code = "frames-unread",
      kind = "reason",
      cause = "Over 1% of the profile lacks its language's frames. Either the recipe did not read that process's runtime, or jitprof cannot read it. It does not read Ruby, PHP, Perl, Lua or Erlang.",
      remedy = "Use the recipe `auto`. If that fails, use [`--mode rundown`](dotnet.md#the-rundown) for .NET, [a perf map](node.md#perf-maps-and-jitdumps) for Node.js, [BPF](python.md#when-frames-are-missing) for Python, or the language's own profiler.",
    },
    {
      code = "idle",
      kind = "note",
      cause = "The target used under 1% of a core.",
      remedy = "Capture while it is under load.",
    },
    {
      code = "few-samples",
      kind = "note",
      cause = "The profile has under 400 samples. The message gives the 95% margin of error of a share.",
      remedy = "Give the `-d` or `-F` that the message suggests.",
    },
    {
      code = "cpu-throttled",
      kind = "note from 1% of periods",
      cause = "The target reached its CPU limit. Throttled time yields no samples.",
      remedy = "Raise the limit.",
    },
    {
      code = "frequent-wakeups",
      kind = "note, in place of `cpu-unaccounted`",
      cause = "The target's threads run for under 1 ms at a time. The kernel counts the work of waking them as their CPU time, but it cannot be sampled. No samples were lost, and they cover over a quarter of the CPU time.",
    },
    {
      code = "user-only",
      kind = "reason if over 10% of the CPU time was the kernel's, else note",
      cause = "This user may not sample the kernel, so kernel time is left out.",
      remedy = "Run as root, or with CAP_PERFMON.",
    },
    {
      code = "32-bit-process",
      kind = "note",
      cause = "jitprof unwinds a 32-bit process by frame pointers alone.",
    },
    {
      code = "event-replaced",
      kind = "note",
      cause = "jitprof sampled `cpu-clock` instead of cycles, because the host allows [too little time for hardware counter interrupts](usage.md#hardware-events).",
      remedy = "Run `sysctl kernel.perf_event_max_sample_rate=5000`.",
    },
    {
      code = "frequency-lowered",
      kind = "note",
      cause = "jitprof lowered the sampling rate. Either `-F` is above `kernel.perf_event_max_sample_rate`, or the target is so busy that [samples could be lost](usage.md#large-nodes).",
      remedy = "For a busy target, `--max-rate 0` keeps the rate.",
    },
  },
  {
    title = "How the capture went",
    columns = { "kind", "cause" },
    {
      code = "interrupted",
      kind = "note",
      cause = "A signal, or a closed terminal or pipe, ended sampling.",
    },
    {
      code = "target-exec",
      kind = "reason",
      cause = "The target called exec, and became another program.",
    },
    {
      code = "identity-changed",
      kind = "reason",
      cause = "The target or its container changed during the capture. Compare `identity.before` and `identity.after` in the manifest.",
    },
    {
      code = "size-limit disk-full",
      kind = "reason",
      cause = "Sampling ended early because of `--max-size` or `--min-free`, or because the disk was full.",
    },
    {
      code = "counter-failed",
      kind = "note",
      cause = "A counter that the recipe added raised an error.",
    },
    {
      code = "target-exited",
      kind = "reason",
      cause = "The target exited before the time was up.",
    },
    {
      code = "command-failed",
      kind = "reason; note after a signal to jitprof",
      cause = "The profiled command exited with a status other than 0, or was killed by a signal.",
    },
    {
      code = "recipe-cancelled",
      kind = "reason",
      cause = "A second signal cancelled the recipe's last steps.",
    },
    {
      code = "recovered",
      kind = "reason",
      cause = "jitprof was killed, and `jitprof recover` finished the bundle.",
    },
    {
      code = "write-failed",
      kind = "reason",
      cause = "jitprof could not write to the bundle's folder.",
    },
    {
      code = "binaries-missing",
      kind = "reason",
      cause = "`--with-binaries` left out a file that was overwritten, was past the limit on files, or did not fit.",
    },
    {
      code = "binaries-set-aside",
      kind = "note",
      cause = "A file is stored in `binaries/.aside`, because its own path was in use or unsafe.",
    },
    {
      code = "cleanup-failed",
      kind = "reason",
      cause = "jitprof could not undo a change to the target. The message says which.",
    },
    {
      code = "symbol-file-too-large",
      kind = "reason",
      cause = "The target's perf maps or jitdumps exceed 512 MiB or 4 million records. The rest was not read.",
    },
    {
      code = "symbol-records-unreadable",
      kind = "note",
      cause = "Some records of a perf map or jitdump are malformed.",
    },
    {
      code = "jitdump-untimed",
      kind = "note",
      cause = "A jitdump's time stamps do not use `CLOCK_MONOTONIC`, so its code is dated by when jitprof read it.",
    },
    {
      code = "recipe-failed nothing-sampled",
      kind = "verdict `failed`",
      cause = "The recipe raised an error, or never started sampling.",
    },
  },
  {
    title = "Findings of the diagnosis",
    text = [[
These are about the target and not about the capture, so they do not change the verdict.
[The diagnosis](reports.md#findings) gives their thresholds; `cpu-throttled` is one of them too.]],
    columns = { "cause" },
    { code = "hot-code", cause = "One method takes much of the time." },
    { code = "exceptions", cause = "Much time goes into throwing exceptions." },
    { code = "gc", cause = "Much time goes into allocation and garbage collection." },
    { code = "jit", cause = "The JIT compiler is busy." },
    { code = "kernel", cause = "One method keeps the kernel busy." },
    { code = "lock-contention", cause = "Threads wait for a lock, or spin on it." },
    { code = "blocked-io", cause = "Threads wait for a socket or a disk." },
    { code = "cpu-starved", cause = "Threads are ready to run, but get no CPU." },
  },
  {
    title = "Warnings before a capture",
    text = [[
`check` and `run` print these warnings and continue. They also warn of `user-only` and
`kernel-symbols-hidden`, and a recipe may add its own warnings.]],
    columns = { "cause", "remedy" },
    {
      code = "locked-memory",
      cause = "jitprof may lock less than 1 MiB of memory for each CPU's ring buffer.",
      remedy = "Run with CAP_IPC_LOCK, or raise `ulimit -l`.",
    },
    {
      code = "disk-tight",
      cause = "The disk has less free space than the bundle may need.",
      remedy = "Give `-o` a place with more space.",
    },
    {
      code = "leftover-capture",
      cause = "An earlier capture was cut off, and may not have cleaned up.",
      remedy = "Run `jitprof recover` on its folder.",
    },
    {
      code = "leftover-file",
      cause = "An earlier attach left its trigger file in the target.",
      remedy = "Run one of the commands in the message.",
    },
  },
  {
    title = "Refusals (exit status 3)",
    columns = { "cause", "remedy" },
    {
      code = "no-such-process no-such-pod no-such-container no-such-cgroup no-such-command no-matching-process not-a-process",
      cause = "There is no such target.",
      remedy = "The message lists the targets that do exist.",
    },
    {
      code = "unexpected-image unexpected-container",
      cause = "The target does not match `--expect-image` or `--expect-container`.",
      remedy = "Find the right target with `jitprof ps`.",
    },
    {
      code = "wrong-runtime",
      cause = "The recipe is for another runtime, or would attach to something other than HotSpot.",
      remedy = "Use `jitprof run auto`.",
    },
    {
      code = "isolated-container",
      cause = "The container runs under gVisor or Kata, where this node's kernel cannot see its processes.",
      remedy = "Profile a copy of it under runc or crun.",
    },
    {
      code = "site-file-unsafe",
      cause = "Another user can write to a site recipe, to `/etc/jitprof/containers.lua`, or to a folder above them.",
      remedy = "Check the file, then run the commands in the message.",
    },
    {
      code = "root-needed",
      cause = "This user cannot read the process, or the state of containers.",
      remedy = "Run as root.",
    },
    {
      code = "perf-event-denied",
      cause = "Sampling is forbidden by `kernel.perf_event_paranoid`, a missing capability, seccomp or a security module.",
      remedy = "The message says what is missing.",
    },
    {
      code = "bpf-unavailable btf-missing",
      cause = "`--copier bpf`, or a recipe's [BPF program](recipes.md#bpf-programs), needs something that this kernel lacks or forbids.",
      remedy = "The message says what is missing.",
    },
    {
      code = "target-unreadable",
      cause = "jitprof may not read the target's files.",
      remedy = "Run with CAP_SYS_PTRACE.",
    },
    {
      code = "disk-full",
      cause = "There is no space for a bundle, or (with status 1) for a temporary copy of an input.",
      remedy = "Point `-o` or `TMPDIR` to a place with more space.",
    },
    {
      code = "event-unavailable",
      cause = "The machine has no hardware counters, like most virtual machines, or allows [too little time for their interrupts](usage.md#hardware-events). A tracepoint needs root, and a kernel that is not in lockdown.",
      remedy = "Use `--event cpu-clock`.",
    },
    {
      code = "locked-memory ring-memory",
      cause = "There is too little memory for the ring buffers.",
      remedy = "Run with CAP_IPC_LOCK, or raise `--ring-memory`.",
    },
    {
      code = "no-host-pids",
      cause = "jitprof's pod cannot see the processes of other pods.",
      remedy = "Use a node debug pod, or set `hostPID: true`. See [Kubernetes](kubernetes.md).",
    },
    {
      code = "too-few-descriptors",
      cause = "Sampling needs a file descriptor for each thread on each CPU, which exceeds the limit.",
      remedy = "Run as root with `--scope cgroup`, or raise `ulimit -Hn`.",
    },
    {
      code = "output-unwritable",
      cause = "jitprof cannot create the bundle's folder, or cannot make it private.",
      remedy = "Give `-o` another place.",
    },
    {
      code = "capture-is-live folder-not-private",
      cause = "`recover` was given a folder that is still in use, or one that another user can write to.",
      remedy = "Follow the message.",
    },
  },
  {
    title = "Java and Node.js",
    text = "These reasons make a capture `degraded` or `refused`:",
    columns = { "cause", "remedy" },
    {
      code = "jvm-not-understood",
      cause = "The JVM does not describe all that jitprof needs to walk its stacks from outside.",
      remedy = "For HotSpot, use `--mode perfmap` or, before JDK 17, `--mode agent`; both attach. OpenJ9 needs its own `j9ddr.dat`.",
    },
    {
      code = "jvm-stripped",
      cause = "`libjvm.so` has no symbols for the allocator that `alloc` probes.",
      remedy = "Install the debug package that the message names, or give its folder with `--debug-dir`.",
    },
    {
      code = "probes-unavailable",
      cause = "`alloc` cannot set its uprobes. The kernel has none, this user may not use them, or the JVM runs with `-XX:-UseTLAB`.",
      remedy = "Run as root, or use JFR.",
    },
    {
      code = "perf-map-missing",
      cause = "The runtime writes no perf map or jitdump.",
      remedy = "Leave out `--mode perfmap`. Or restart OpenJ9 with `-XX:+PerfTool`, and Node.js with `--perf-basic-prof`.",
    },
    {
      code = "headers-disagree",
      cause = "OpenJ9's method headers and its perf map give different names.",
      remedy = "Use `--mode perfmap`.",
    },
    {
      code = "perf-map-in-the-way",
      cause = "The JVM would overwrite a file that is not its map.",
      remedy = "Move `/tmp/perf-PID.map` away.",
    },
    {
      code = "tmp-not-writable",
      cause = "The JVM's `/tmp` is read-only or full.",
      remedy = "Mount a writable `/tmp`, or free some space.",
    },
    {
      code = "jvm-too-old",
      cause = "The JDK has no `Compiler.perfmap`, or is not safe with an agent.",
      remedy = "Use `--mode outside`, or a newer JDK.",
    },
    { code = "jvm-starting", cause = "The JVM had not finished starting.", remedy = "Try again." },
    { code = "jvm-stopped", cause = "The JVM is stopped or frozen.", remedy = "Resume it." },
    {
      code = "jvm-exited",
      cause = "The JVM exited before it named anything.",
      remedy = "Use `-XX:+DumpPerfMapAtExit` for short commands.",
    },
    {
      code = "jvm-unreadable",
      cause = "jitprof cannot read the JVM's memory, so it can neither walk its stacks nor check that attaching is safe.",
      remedy = "Run as root. For HotSpot, you can instead run `jcmd PID VM.version` and then use `--mode perfmap`.",
    },
    {
      code = "attach-disabled",
      cause = "`-XX:+DisableAttachMechanism` is on.",
      remedy = "Restart without it.",
    },
    {
      code = "attach-unsafe",
      cause = "The JVM has no attach socket in `/tmp`, and cannot safely be signalled to open one (`-Xrs`, `-XX:AltTempDir`, an old JDK).",
      remedy = "Use `--mode outside`, or restart the JVM.",
    },
    {
      code = "attach-trigger-blocked",
      cause = "Another user's `.attach_pidPID` is in the JVM's working directory or `/tmp`.",
      remedy = "Remove it.",
    },
    {
      code = "attach-socket-blocked",
      cause = "Nothing listens on `/tmp/.java_pidPID`, and the JVM cannot replace that file.",
      remedy = "Remove it.",
    },
    {
      code = "attach-socket-foreign",
      cause = "Another process listens on `/tmp/.java_pidPID`.",
      remedy = "Give each container its own `/tmp`.",
    },
    {
      code = "attach-timeout",
      cause = "The JVM did not answer in time, or another jitprof was attaching in its `/tmp` all that time.",
      remedy = "Raise `--attach-timeout`.",
    },
    {
      code = "tmp-noexec",
      cause = "The JVM cannot load the agent from its `/tmp`.",
      remedy = "Use `--mode outside`, or `-agentpath`.",
    },
    {
      code = "agent-loading-disabled",
      cause = "`-XX:-EnableDynamicAgentLoading` is set.",
      remedy = "Use `--mode outside`, or `-agentpath`.",
    },
    {
      code = "agent-failed",
      cause = "The JVM did not load or start the agent; the message has its answer.",
      remedy = "Use `--mode outside`, or `-agentpath`.",
    },
    {
      code = "agent-busy",
      cause = "The agent is serving four captures.",
      remedy = "Wait for one to end.",
    },
    {
      code = "agent-write-failed",
      cause = "The agent's file filled the disk or reached 256 MiB, so later names are missing or stale.",
      remedy = "Free some space, or shorten `-d`.",
    },
    {
      code = "attach-failed",
      cause = "The JVM could not be reached, or refused the command.",
      remedy = "Run as root or as the JVM's user.",
    },
  },
  {
    text = "These are notes:",
    columns = { "cause", "remedy" },
    {
      code = "no-lines",
      cause = "`--lines` works only with `--mode outside`. In HotSpot, exact lines in the innermost compiled method also need a JVM flag.",
      remedy = "Use `--mode outside`, and start the JVM with `-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints`.",
    },
    {
      code = "no-frame-pointers",
      cause = "The JVM keeps no frame pointers, so callers are missing or wrong. Self time is right.",
      remedy = "Use `--mode outside`, or restart the JVM with `-XX:+PreserveFramePointer`.",
    },
    { code = "interpreted-unnamed", cause = "Interpreted methods have no names." },
    {
      code = "names-incomplete",
      cause = "The JVM did not answer every request to list its code, so some code has no name or is `[ambiguous]`.",
      remedy = "Follow the message.",
    },
    {
      code = "perf-map-stale",
      cause = "A map older than the process was ignored.",
      remedy = "Remove it.",
    },
    { code = "perf-map-foreign", cause = "Another user's map was ignored.", remedy = "Remove it." },
    {
      code = "perf-map-unreadable",
      cause = "The map is not a regular file, or cannot be opened.",
      remedy = "Remove it.",
    },
    {
      code = "headers-agreement",
      cause = "This says how many methods have the same name in OpenJ9's method headers as in its perf map.",
    },
  },
  {
    title = ".NET",
    columns = { "kind", "cause", "remedy" },
    {
      code = "diagnostics-off",
      kind = "reason",
      cause = "The process has no diagnostic port, which a [rundown](dotnet.md#the-rundown) needs.",
      remedy = "Use `--mode outside`. Or restart it without `DOTNET_EnableDiagnostics=0`, and with a writable `TMPDIR` whose path is under 80 bytes.",
    },
    {
      code = "memory-tight",
      kind = "reason",
      cause = "A trace could get the target killed, because it has little free memory or jitprof cannot see its limit.",
      remedy = "Use `--mode outside`, raise the limit, or run where the node's `/sys/fs/cgroup` is mounted. `--buffer` skips this check, at your own risk.",
    },
    {
      code = "descriptors-tight",
      kind = "reason",
      cause = "The target has under 32 file descriptors to spare, so a trace could keep it from ever exiting.",
      remedy = "Use `--mode outside`.",
    },
    {
      code = "rundown-unsafe",
      kind = "reason; a note if an earlier rundown gave the names",
      cause = "A rundown [could crash the target](dotnet.md#collectible-assemblies).",
      remedy = "Use `--mode outside`, or capture for 10 s or more. `--force-rundown` skips this check, at your own risk.",
    },
    {
      code = "target-stopped",
      kind = "reason",
      cause = "The process is stopped, and cannot answer.",
      remedy = "Resume it with `kill -CONT`.",
    },
    {
      code = "runtime-starting ended-early",
      kind = "reason",
      cause = "The runtime was not ready within 10 s, or the process ended first.",
    },
    {
      code = "no-answer",
      kind = "reason",
      cause = "The diagnostic port is busy, or the rundown is slow.",
      remedy = "Raise `--timeout`.",
    },
    {
      code = "command-failed unknown-command bad-answer foreign-socket",
      kind = "reason",
      cause = "The diagnostic port refused a command, or does not belong to this runtime.",
    },
    {
      code = "trace-gapped",
      kind = "reason",
      cause = "Some events did not fit in the trace's buffer.",
      remedy = "Raise `--buffer`.",
    },
    {
      code = "trace-cut-off trace-too-large",
      kind = "reason",
      cause = "The target or jitprof died, or a trace grew past 1 GiB. jitprof uses the part that it has.",
    },
    {
      code = "trace-unreadable",
      kind = "reason",
      cause = "The trace is damaged, or has nettrace version 6 or later.",
    },
    {
      code = "perf-map-used",
      kind = "note",
      cause = "jitprof could neither read nor trace the runtime, so the names come from its perf map.",
    },
    {
      code = "no-rundown",
      kind = "note",
      cause = "The options turned off every rundown, so older and precompiled code has no names.",
      remedy = "Use `--mode outside`.",
    },
  },
  {
    title = "BOLT",
    columns = { "cause" },
    {
      code = "unreadable-config bad-config duplicate-app",
      cause = "`dfot.ini` cannot be read, or has a mistake. The message gives the line and the key.",
    },
    {
      code = "not-elf no-relocations binary-stripped already-bolted",
      cause = "BOLT cannot optimise this binary. The message says how to build one that it can.",
    },
    {
      code = "few-samples profile-unreadable profile-stale bat-unsupported",
      cause = "There is no usable profile of this binary.",
    },
    {
      code = "bolt-missing bolt-failed bolt-timeout",
      cause = "`llvm-bolt` is missing, failed or took too long. See its log.",
    },
    {
      code = "nothing-to-optimise",
      cause = "The whole profile is in [functions that BOLT cannot rearrange](bolt.md#functions-that-are-skipped).",
    },
    {
      code = "bolt-interrupted trial-interrupted",
      cause = "BOLT, or a verify or benchmark command, could not run to its end. jitprof [tries again](bolt.md#failed-attempts).",
    },
    {
      code = "verify-failed benchmark-failed not-faster optimised-crashed",
      cause = "The optimised binary was rejected, because it failed a command, was not faster, or crashed.",
    },
    {
      code = "bolt-would-lose",
      cause = "The optimised binary would [lack a part of the original](bolt.md#before-a-swap).",
    },
    {
      code = "cannot-start start-unknown",
      cause = "The optimised binary fails when it starts. If the original fails too, give a verify command that can tell them apart.",
    },
    {
      code = "result-changed",
      cause = "The optimised binary was [stripped, patched or signed](bolt.md#when-the-file-at-the-path-changes).",
    },
    {
      code = "memory-unknown",
      cause = "jitprof cannot see how much memory BOLT may use. Give `--bolt-memory`.",
    },
    {
      code = "out-of-reach",
      cause = "Some of the samples are in [libraries that are not optimised](bolt.md#shared-libraries), so that part of the program cannot get faster. For a system library such as libc, this is normal.",
    },
    {
      code = "binary-replaced",
      cause = "The binary was replaced or removed while it was being optimised.",
    },
    { code = "bolt-busy", cause = "Another jitprof is already managing this binary." },
    {
      code = "state-unsafe state-too-new state-damaged original-lost",
      cause = "The state folder is writable by others, comes from a newer jitprof, is damaged, or has lost the original binary.",
    },
    {
      code = "no-such-binary binary-unreadable",
      cause = "The program's file is missing, or jitprof may not read it.",
    },
    {
      code = "no-such-app ambiguous-app",
      cause = "The state folder has no app of that name, or has several. Give the binary's path.",
    },
    {
      code = "failed",
      cause = "The service met an unexpected error in its work on one app. See its log.",
    },
    {
      code = "not-no-lbr",
      cause = "The profile holds branch records, where plain samples are needed.",
    },
    {
      code = "binary-mismatch",
      cause = "The optimised binary was made from a different original.",
    },
    {
      code = "candidate-rejected no-candidate",
      cause = "BOLT's output is the same as the original or as a binary that was rejected before, or there is no output to swap in.",
    },
  },
  {
    title = "Reading bundles and perf's files",
    columns = { "kind", "cause", "remedy" },
    {
      code = "file-cut-off",
      kind = "reason",
      cause = "perf did not finish the file, so only the part that it wrote was read.",
    },
    {
      code = "clocks-differ",
      kind = "note",
      cause = "A jitdump or trace uses a different clock from the samples, so names are matched by address alone.",
      remedy = "Record with `perf record -k CLOCK_MONOTONIC`.",
    },
    {
      code = "symbol-file-unused",
      kind = "note",
      cause = "A symbol file matches none of the sampled processes.",
      remedy = "Name its process with `--pid`.",
    },
    {
      code = "symbol-file-cut-off",
      kind = "note",
      cause = "A perf map's last line has no newline, so its name may be cut short.",
    },
    {
      code = "filtered",
      kind = "note",
      cause = "The shares are of the samples that passed the filter. The verdict covers all samples.",
    },
    {
      code = "store-gap",
      kind = "reason above 10% of the range, else note",
      cause = "[The store](continuous.md#reporting-a-range) has no segment for part of the range.",
      remedy = "Run `jitprof report` on the store to see what it holds.",
    },
    {
      code = "node-missing",
      kind = "reason; a note if the node has no store",
      cause = "[A node's store](continuous.md#on-other-machines) could not be read, and is left out.",
      remedy = "Follow the remedy of that node's own error.",
    },
    {
      code = "segment-damaged",
      kind = "reason",
      cause = "A segment in the range cannot be read, and is left out.",
      remedy = "Run `jitprof verify` on the store to list all damaged segments.",
    },
    {
      code = "detail-captured",
      kind = "note",
      cause = "The store also has a detailed capture from this time. A range never includes it.",
      remedy = "Report the file that the message names.",
    },
    {
      code = "pids-reused",
      kind = "note",
      cause = "Several processes in a range or a merge had the same pid, so jitprof adds 10,000,000 to the later ones.",
    },
    {
      code = "frequencies-differ",
      kind = "note",
      cause = "The merged inputs may have different sampling rates, so the shares are weighted.",
    },
    {
      code = "no-such-file no-such-store not-a-bundle wrong-format",
      kind = "error",
      cause = "An input is missing, or is not the expected kind of file.",
    },
    {
      code = "unsealed-bundle",
      kind = "error",
      cause = "The capture is still running, was cut off, or could not be finished.",
      remedy = "Once it has stopped, run `jitprof recover` on it.",
    },
    {
      code = "damaged-bundle",
      kind = "error",
      cause = "The zip or the manifest cannot be read, or a file does not match its checksum.",
      remedy = "Copy the bundle again.",
    },
    {
      code = "newer-bundle",
      kind = "error",
      cause = "The bundle's format comes from a later release.",
      remedy = "Read it with the jitprof that made it.",
    },
    {
      code = "several-bundles zip-refused",
      kind = "error",
      cause = "A zip holds more than one bundle, or exceeds [a limit](bundle.md#zips).",
      remedy = "Unpack it, and name one folder.",
    },
    {
      code = "unsafe-zip",
      kind = "error",
      cause = "The zip has an entry that jitprof would never write.",
      remedy = "Do not unpack it.",
    },
    {
      code = "no-samples",
      kind = "error",
      cause = "The input has no samples.",
      remedy = "Read its manifest to see why.",
    },
    {
      code = "no-such-event",
      kind = "error",
      cause = "The file has no such event, or `--event` names an unknown one.",
      remedy = "Follow the message.",
    },
    {
      code = "no-sample-times no-wall-clock",
      kind = "error",
      cause = "`--from` or `--to` needs sample times, or a time of day, and the input has none.",
      remedy = "If only the time of day is missing, give seconds from the start.",
    },
    {
      code = "profiles-differ",
      kind = "error",
      cause = "Profiles of different kinds or events cannot be merged or compared.",
      remedy = "Capture both with the same recipe and `--event`.",
    },
  },
  {
    title = "On another machine",
    text = "These come from [`--ssh`](targets.md#over-ssh) and `--kube`. An error on the other machine keeps its own code and exit status.",
    columns = { "status", "cause", "remedy" },
    {
      code = "remote-unreachable",
      status = 3,
      cause = "The login failed, or could not run `sh`.",
      remedy = "Read ssh's own messages above the error.",
    },
    {
      code = "remote-unsupported",
      status = 3,
      cause = "The machine does not run Linux on x86-64 or arm64.",
    },
    {
      code = "no-static-binary",
      status = 3,
      cause = "There is no static jitprof here for that machine's architecture, or it is a different version.",
      remedy = "[Put one beside jitprof](targets.md#what-each-side-needs).",
    },
    {
      code = "remote-no-folder",
      status = 3,
      cause = "The machine has no folder that allows execution and has space for jitprof.",
      remedy = "Set `TMPDIR` in the remote shell's start-up file.",
    },
    {
      code = "remote-not-started",
      status = 3,
      cause = "jitprof was copied to the machine but could not run, for example because of fapolicyd.",
      remedy = "Install jitprof there.",
    },
    {
      code = "sudo-refused",
      status = 3,
      cause = "The password is wrong, sudo has no rule for this user, or `requiretty` is set.",
      remedy = "Log in as root.",
    },
    {
      code = "sudo-needs-password",
      status = 3,
      cause = "sudo wants a password, and there is no terminal to ask for it.",
      remedy = "Run jitprof in a terminal, or give the user `NOPASSWD`.",
    },
    {
      code = "remote-dir-unwritable",
      status = 3,
      cause = "The SSH user cannot write the remote copy of the bundle.",
      remedy = "Give `--remote-dir` a writable folder.",
    },
    {
      code = "connection-lost",
      status = 1,
      cause = "The connection closed, or was silent for 60 s.",
      remedy = "Run the `scp` or `jitprof fetch` command in the message.",
    },
    {
      code = "transfer-damaged",
      status = 1,
      cause = "jitprof's own binary arrived damaged, or the bundle did so twice.",
      remedy = "Run the command in the message, or try again.",
    },
    {
      code = "remote-failed",
      status = 1,
      cause = "jitprof on the other machine was killed. The samples that it had taken are still delivered.",
    },
  },
  {
    title = "In a cluster",
    text = "These come from [`--kube`](kubernetes.md), with exit status 3 unless noted. When several pods are captured, each error is about one pod.",
    columns = { "cause", "remedy" },
    {
      code = "kubectl-missing",
      cause = "Neither `kubectl` nor `oc` is on the `PATH`.",
      remedy = "Give `--kubectl PROGRAM`.",
    },
    {
      code = "kube-unreachable",
      cause = "The context does not exist, the connection failed, the login has expired, or the cluster did not answer in 120 s.",
      remedy = "Get `kubectl get pods` to work.",
    },
    {
      code = "kube-forbidden",
      cause = "RBAC denies you a right that jitprof needs.",
      remedy = "Apply [`deploy/rbac.yaml`](deploy/rbac.yaml), or give a `--helper-namespace` where you have those rights.",
    },
    {
      code = "pod-security",
      cause = "Pod Security, an SCC or an admission policy refuses the helper pod.",
      remedy = "Apply [`deploy/rbac.yaml`](deploy/rbac.yaml), or give a `--helper-namespace` that the policy exempts.",
    },
    {
      code = "kube-quota",
      cause = "A ResourceQuota or LimitRange refuses the helper pod.",
      remedy = "Give another `--helper-namespace`.",
    },
    {
      code = "no-such-workload no-such-namespace no-such-node",
      cause = "The cluster has nothing of that name.",
      remedy = "Check `-n` and `--context`.",
    },
    {
      code = "pod-not-running",
      cause = "The target is unscheduled, starting or crashing.",
      remedy = "Run `kubectl describe pod` to see why.",
    },
    {
      code = "unsupported-node node-not-ready",
      cause = "The node is down, or does not run Linux on amd64 or arm64.",
      remedy = "Profile a replica on another node.",
    },
    {
      code = "helper-image",
      cause = "The node cannot pull the helper pod's image.",
      remedy = "Give `--helper-image` any image with `sh` that it can pull.",
    },
    {
      code = "node-full",
      cause = "The node takes no more pods. If it only has no CPU or memory left to reserve, this is a warning.",
      remedy = "Profile a replica on another node.",
    },
    {
      code = "helper-not-started",
      cause = "The image has no `sh`, the container runtime refused the pod, the pod was deleted, or 180 s passed.",
      remedy = "Depending on the message, give `--helper-image`, `--privileged` or `--node-dir`.",
    },
    {
      code = "helper-not-adopted",
      cause = "This is a warning. jitprof could not create a Job to own the helper pod, so the pod is not deleted if jitprof is cut off.",
      remedy = "Get the right to create Jobs.",
    },
    {
      code = "helper-remains",
      cause = "This is a warning. jitprof could not confirm that the helper pod is gone.",
      remedy = "Run the command in the message.",
    },
    {
      code = "kubectl-failed",
      cause = "`kubectl` failed in some other way. The exit status is 1.",
      remedy = "The message quotes its error.",
    },
  },
  {
    title = "Other errors",
    columns = { "status", "cause" },
    {
      code = "unknown-option no-such-recipe",
      status = 2,
      cause = "A name is misspelt. The message suggests the nearest one.",
    },
    {
      code = "bad-usage bad-value bad-target",
      status = 2,
      cause = "The command, a value, the target or a combination of arguments is wrong.",
    },
    {
      code = "ambiguous-target",
      status = 2,
      cause = "Several targets match. The message has a command for each.",
    },
    {
      code = "output-exists",
      status = 2,
      cause = "`-o` or a redirection would overwrite a capture or an input.",
    },
    {
      code = "output-failed",
      status = 1,
      cause = "A result or a zip could not be written, or nothing reads the zip. The bundle stays in the folder that the message names. Piping a printed result to `head` is not an error.",
    },
    {
      code = "push-failed",
      status = 1,
      cause = "A [receiver](continuous.md#when-the-receiver-fails) could not be reached, or rejected some or all of a profile.",
    },
    { code = "broken-recipe", status = 1, cause = "A recipe cannot be loaded, or extends itself." },
    {
      code = "bad-container-table",
      status = 1,
      cause = "`/etc/jitprof/containers.lua` does not return [a valid table](targets.md#other-places-and-keys).",
    },
    {
      code = "bpf-rejected bpf-not-attached",
      status = 1,
      cause = "A recipe's BPF object could not be loaded or attached. The message ends with libbpf's log.",
    },
  },
  {
    title = "Inside a recipe",
    text = [[
The [API](api.md) raises or returns these, and errno names such as `ENOENT`. A user sees them only as
the cause of another finding.]],
    columns = { "cause" },
    { code = "cancelled timeout", cause = "The waiting task was cancelled, or its time ran out." },
    {
      code = "deadlock task-stuck",
      cause = "Every task is waiting and nothing can wake them, or a task keeps running after it was cancelled.",
    },
    { code = "closed", cause = "A handle was used after it was closed." },
    {
      code = "malformed truncated unsupported limit",
      cause = "An input is damaged, ends early, is of an unknown kind, or exceeds [a limit](safety.md#limits-on-input).",
    },
    {
      code = "not-regular changed",
      cause = "A file is a FIFO or a device, or a binary was overwritten during the capture.",
    },
    { code = "not-json", cause = "JSON cannot hold the value." },
    {
      code = "bad-address bad-response",
      cause = "An address is neither an IP address nor `localhost`, or an HTTP answer is malformed.",
    },
    {
      code = "bad-argument",
      cause = "An attach command has too many arguments, or one that is too long.",
    },
    {
      code = "starting hidden",
      cause = "The JVM has not set up its tables yet, or the kernel hides its addresses.",
    },
    {
      code = "signal-pending target-gone",
      cause = "A change could not be undone, because the target has not yet handled its signal, or has exited.",
    },
  },
}
