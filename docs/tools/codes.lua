-- Every code of an error or a finding. `make docs` writes docs/troubleshooting.md from this table.
--
-- A group is one table of that page. A row has its `code` (several, with spaces between them) and
-- a cell for each of the group's `columns`: `kind`, `status`, `cause` and `remedy`.
return {
  {
    title = "From the figures",
    text = [[
Shares are of the samples' weight. The three findings about names count together towards the
[limit of 10%](bundle.md#manifestjson). `cpu-unaccounted`, `idle` and `few-samples` do not
apply to [captures of waits](waits.md).]],
    columns = { "kind", "cause", "remedy" },
    {
      code = "samples-lost",
      kind = "reason above 1%, else note",
      cause = "the kernel lost records, as when their buffer is full",
      remedy = "a lower `-F`; a larger `--ring-memory`, or more locked memory if the message says so",
    },
    {
      code = "sampling-throttled",
      kind = "reason",
      cause = "the kernel paused sampling",
      remedy = "a lower `-F`",
    },
    {
      code = "counter-shared",
      kind = "reason from 10% of the time",
      cause = "a hardware event had no counter for a while, as other tools use the PMU too",
      remedy = "stop them, or leave out `--event`",
    },
    {
      code = "cpu-unaccounted",
      kind = "reason",
      cause = "`cpu.accounted` is off 1 by more than 0.1, plus two ticks of the counters",
      remedy = "`--scope cgroup` for short-lived threads",
    },
    {
      code = "bytes-unaccounted",
      kind = "reason",
      cause = "in `alloc`, the samples lack over 10% of the bytes that the JVM counted, and over 8 MiB",
      remedy = "a longer `-d`, or a higher `--max-hits`",
    },
    {
      code = "probes-paused",
      kind = "note; reason if the samples are then worth fewer than 100 of equal weight",
      cause = "in `alloc`, the probes were in place only part of the time, to keep to their budget",
      remedy = "a higher `--max-hits`, which slows the target more",
    },
    {
      code = "cpu-came-online",
      kind = "reason; note if 90% of the CPU time is accounted for",
      cause = "a CPU came online, or came back, during the capture, and was not sampled",
      remedy = "capture again",
    },
    {
      code = "processes-unsampled",
      kind = "reason",
      cause = "over 10% of the CPU time was used by the target's descendants, or by the rest of its pod or container",
      remedy = "`--children`, or a capture of the process that the message names",
    },
    {
      code = "jit-code-unnamed",
      kind = "reason above 10%, or above 5% of 100 samples or more; note above 1%",
      cause = "generated code has no certain name",
      remedy = "the runtime's own recipe",
    },
    {
      code = "symbols-missing",
      kind = "reason above 10%, note above 1%",
      cause = "files have no symbols",
      remedy = "[`--debug-dir`](usage.md#stripped-code), or their debug packages; for .NET, [Microsoft's symbols](dotnet.md#the-runtimes-own-time)",
    },
    {
      code = "kernel-symbols-hidden",
      kind = "reason above 10%, note above 1%",
      cause = "`kptr_restrict` hides kernel addresses",
      remedy = "CAP_SYSLOG, unless it is 2",
    },
    {
      code = "stacks-incomplete",
      kind = "reason",
      cause = "over 10% of stacks are not known to be whole; `coverage.unrooted` has the causes",
      remedy = "as in the message; self time is right all the same",
    },
    {
      code = "waits-without-stack",
      kind = "reason above 10%, else note",
      cause = "[blocked threads](waits.md#threads-that-never-wake) could not be read, or threads ran or waited too briefly to be sampled",
      remedy = "root, a longer `-d`, or for `wall` a higher `-F`",
    },
    {
      code = "waits-unseen",
      kind = "note",
      cause = "a virtual thread or a goroutine can wait without blocking a thread",
      remedy = "`jcmd PID Thread.dump_to_file FILE`, or Go's own block profile",
    },
    {
      code = "frames-unread",
      kind = "reason",
      cause = "over 1% is in a process whose runtime the recipe did not or could not read, or is Python, Ruby, "
        .. "PHP, Perl, Lua or Erlang code, whose own frames are missing",
      remedy = "the recipe `auto`; for .NET, [`--mode rundown`](dotnet.md#the-rundown); for Node.js, [a perf map](node.md#perf-maps-and-jitdumps); for Python, [BPF](python.md#when-frames-are-missing); that language's own profiler",
    },
    {
      code = "idle",
      kind = "note",
      cause = "the target used under 1% of a core",
      remedy = "capture under load",
    },
    {
      code = "few-samples",
      kind = "note",
      cause = "under 400 samples; it gives the 95% margin of a share",
      remedy = "the `-d` or `-F` that it names",
    },
    {
      code = "cpu-throttled",
      kind = "note from 1% of periods",
      cause = "the target ran into its CPU limit; throttled time yields no samples",
      remedy = "a higher limit",
    },
    {
      code = "frequent-wakeups",
      kind = "note, in place of `cpu-unaccounted`",
      cause = "nothing was lost, over a quarter is accounted for, and lasting threads run for under 1 ms at a time: the kernel's work of waking them is counted but not sampled",
    },
    {
      code = "user-only",
      kind = "reason if over 10% of the CPU time was the kernel's, else note",
      cause = "the kernel allows no kernel samples",
      remedy = "root, or CAP_PERFMON",
    },
    {
      code = "32-bit-process",
      kind = "note",
      cause = "its stacks are found by frame pointers alone",
    },
    {
      code = "event-replaced",
      kind = "note",
      cause = "`cpu-clock` was sampled in place of cycles, as the host allows [too little time for a PMU's interrupts](usage.md#hardware-events)",
      remedy = "`sysctl kernel.perf_event_max_sample_rate=5000`",
    },
    {
      code = "frequency-lowered",
      kind = "note",
      cause = "`-F` is above `perf_event_max_sample_rate`, or the target is so busy that [samples could be lost](usage.md#large-nodes)",
      remedy = "for the latter, `--max-rate 0`",
    },
  },
  {
    title = "From how the capture went",
    columns = { "kind", "cause" },
    {
      code = "interrupted",
      kind = "note",
      cause = "a signal, or a closed terminal or pipe, ended sampling",
    },
    { code = "target-exec", kind = "reason", cause = "the target became another program" },
    {
      code = "identity-changed",
      kind = "reason",
      cause = "`identity.after` differs from `identity.before`",
    },
    {
      code = "size-limit disk-full",
      kind = "reason",
      cause = "`--max-size` or `--min-free` ended sampling, or the disk filled",
    },
    { code = "counter-failed", kind = "note", cause = "a recipe's counter raised an error" },
    { code = "target-exited", kind = "reason", cause = "the target ended before the time was up" },
    {
      code = "command-failed",
      kind = "reason; note after a signal to jitprof",
      cause = "COMMAND ended with a status other than 0, or by a signal",
    },
    {
      code = "recipe-cancelled",
      kind = "reason",
      cause = "a second signal cut the recipe's last steps short",
    },
    {
      code = "recovered",
      kind = "reason",
      cause = "jitprof was killed, and `recover` sealed the capture",
    },
    { code = "write-failed", kind = "reason", cause = "the folder could not be written" },
    {
      code = "binaries-missing",
      kind = "reason",
      cause = "`--with-binaries` left out a file that was overwritten, was past the limit or found no room",
    },
    {
      code = "binaries-set-aside",
      kind = "note",
      cause = "a file is in `binaries/.aside`, because its path was taken or unsafe",
    },
    {
      code = "cleanup-failed",
      kind = "reason",
      cause = "a change to the target could not be undone; the message says which",
    },
    {
      code = "symbol-file-too-large",
      kind = "reason",
      cause = "the target's symbol files exceed 512 MiB or 4 million records",
    },
    {
      code = "symbol-records-unreadable",
      kind = "note",
      cause = "records of a perf map or jitdump made no sense",
    },
    {
      code = "jitdump-untimed",
      kind = "note",
      cause = "a jitdump's stamps are not `CLOCK_MONOTONIC`, so its code is dated by when it was read",
    },
    {
      code = "recipe-failed nothing-sampled",
      kind = "verdict `failed`",
      cause = "the recipe raised an error, or never sampled",
    },
  },
  {
    title = "Findings of the diagnosis",
    text = [[
These are about the target and not about the capture, so they do not change the verdict.
[The diagnosis](reports.md#findings) gives their thresholds; `cpu-throttled` is one of them too.]],
    columns = { "cause" },
    { code = "hot-code", cause = "one method takes much of the time" },
    { code = "exceptions", cause = "many exceptions are thrown" },
    { code = "gc", cause = "much is allocated and collected" },
    { code = "jit", cause = "the compiler is busy" },
    { code = "kernel", cause = "one method keeps the kernel busy" },
    { code = "lock-contention", cause = "threads wait for a lock, or spin on it" },
    { code = "blocked-io", cause = "threads wait for a socket or a disk" },
    { code = "cpu-starved", cause = "threads could run, and get no CPU" },
  },
  {
    title = "Warnings before a capture",
    text = [[
`check` and `run` print these and go on, as they do with `user-only`, `kernel-symbols-hidden` and a
recipe's own.]],
    columns = { "cause", "remedy" },
    {
      code = "locked-memory",
      cause = "under 1 MiB a CPU may be locked",
      remedy = "CAP_IPC_LOCK, or a higher `ulimit -l`",
    },
    {
      code = "disk-tight",
      cause = "less is free than the bundle may need",
      remedy = "another `-o`",
    },
    {
      code = "leftover-capture",
      cause = "an earlier capture was never sealed",
      remedy = "`jitprof recover` on it",
    },
    {
      code = "leftover-file",
      cause = "the target has an old attach trigger",
      remedy = "as in the message",
    },
  },
  {
    title = "Refusals (exit status 3)",
    columns = { "cause", "remedy" },
    {
      code = "no-such-process no-such-pod no-such-container no-such-cgroup no-such-command no-matching-process not-a-process",
      cause = "there is no such target",
      remedy = "the message lists what there is",
    },
    {
      code = "unexpected-image unexpected-container",
      cause = "`--expect-image` or `--expect-container` does not match",
      remedy = "`jitprof ps`",
    },
    {
      code = "wrong-runtime",
      cause = "the recipe is for another runtime, or would attach to something other than HotSpot",
      remedy = "`jitprof run auto`",
    },
    {
      code = "isolated-container",
      cause = "the container runs under gVisor or Kata",
      remedy = "a copy of it under runc or crun",
    },
    {
      code = "site-file-unsafe",
      cause = "another user can write a site recipe or `/etc/jitprof/containers.lua`, or a folder above it",
      remedy = "the message has the commands",
    },
    {
      code = "root-needed",
      cause = "container state or the process is not readable",
      remedy = "root",
    },
    {
      code = "perf-event-denied",
      cause = "paranoid level, capabilities, seccomp or a security module",
      remedy = "the message names the capability",
    },
    {
      code = "bpf-unavailable btf-missing",
      cause = "`--copier bpf`, or a recipe's [BPF program](recipes.md#bpf-programs), needs what this kernel lacks or forbids",
      remedy = "the message names it",
    },
    {
      code = "target-unreadable",
      cause = "its files are closed to jitprof",
      remedy = "CAP_SYS_PTRACE",
    },
    {
      code = "disk-full",
      cause = "there is no room for a bundle, or (status 1) for a temporary copy of an input",
      remedy = "another `-o`, or `TMPDIR`",
    },
    {
      code = "event-unavailable",
      cause = "no PMU, as in most virtual machines, or [too little time for its interrupts](usage.md#hardware-events); for a tracepoint, no root or a kernel in lockdown",
      remedy = "`--event cpu-clock`",
    },
    {
      code = "locked-memory ring-memory",
      cause = "no room for sample buffers",
      remedy = "CAP_IPC_LOCK; a larger `--ring-memory`",
    },
    {
      code = "no-host-pids",
      cause = "jitprof's pod cannot see other pods' processes",
      remedy = "a node debug pod, or `hostPID: true`; see [Kubernetes](kubernetes.md)",
    },
    {
      code = "too-few-descriptors",
      cause = "threads × CPUs exceeds the limit",
      remedy = "`--scope cgroup`",
    },
    {
      code = "output-unwritable",
      cause = "the bundle's folder cannot be made, or cannot be closed to other users",
      remedy = "another `-o`",
    },
    {
      code = "capture-is-live folder-not-private",
      cause = "`recover` was given a folder in use, or one that another user can write",
    },
  },
  {
    title = "Java and Node.js",
    text = "These [runtimes'](runtimes.md) reasons make a capture `degraded` or `refused`:",
    columns = { "cause", "remedy" },
    {
      code = "jvm-not-understood",
      cause = "The JVM's tables lack something, so its stacks were not walked from outside.",
      remedy = "For HotSpot, use `--mode perfmap` or, before JDK 17, `--mode agent`; both attach. OpenJ9 needs its own `j9ddr.dat`.",
    },
    {
      code = "jvm-stripped",
      cause = "`libjvm.so` has no symbols for the allocator that `alloc` probes.",
      remedy = "Install the debug package that the message names, or give its folder with `--debug-dir`.",
    },
    {
      code = "probes-unavailable",
      cause = "`alloc` cannot put its uprobes in: the kernel or the user may have none, or the JVM runs with `-XX:-UseTLAB`.",
      remedy = "Run as root, or use JFR.",
    },
    {
      code = "perf-map-missing",
      cause = "The runtime writes no perf map or jitdump.",
      remedy = "Leave out `--mode perfmap`. Or restart OpenJ9 with `-XX:+PerfTool`, and Node.js with `--perf-basic-prof`.",
    },
    {
      code = "headers-disagree",
      cause = "OpenJ9's headers and its map give different names.",
      remedy = "`--mode perfmap`",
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
      cause = "The JVM's memory could not be read. Its stacks are then out of reach, and a signal is not known to be safe.",
      remedy = "Run as root. For HotSpot, you can instead run `jcmd PID VM.version` and then use `--mode perfmap`.",
    },
    {
      code = "attach-disabled",
      cause = "`-XX:+DisableAttachMechanism` is on.",
      remedy = "Restart without it.",
    },
    {
      code = "attach-unsafe",
      cause = "There is no socket in `/tmp`, and the signal would not safely bring one (`-Xrs`, `-XX:AltTempDir`, an old JDK).",
      remedy = "Use `--mode outside`, or restart the JVM.",
    },
    {
      code = "attach-trigger-blocked",
      cause = "Another user's `.attach_pidPID` is in the JVM's working directory or `/tmp`.",
      remedy = "Remove it.",
    },
    {
      code = "attach-socket-blocked",
      cause = "`/tmp/.java_pidPID` is dead, and the JVM cannot replace it.",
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
      remedy = "The same.",
    },
    {
      code = "agent-failed",
      cause = "The JVM did not load or start the agent; the message has its answer.",
      remedy = "The same.",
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
    text = "Their notes:",
    columns = { "cause", "remedy" },
    {
      code = "no-lines",
      cause = "`--lines` was given, but lines need a walk from outside and, in HotSpot's innermost compiled method, a JVM flag.",
      remedy = "`--mode outside`; `-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints`",
    },
    {
      code = "no-frame-pointers",
      cause = "HotSpot's callers are missing or wrong; self shares hold.",
      remedy = "`-XX:+PreserveFramePointer`",
    },
    { code = "interpreted-unnamed", cause = "Interpreted methods have no names." },
    {
      code = "names-incomplete",
      cause = "The JVM did not give every list of its code, so some code has no name or is `[ambiguous]`.",
      remedy = "As in the message.",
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
      cause = "How many of the map's methods those headers name alike.",
    },
  },
  {
    title = ".NET",
    columns = { "kind", "cause", "remedy" },
    {
      code = "diagnostics-off",
      kind = "reason",
      cause = "there is no port for a [rundown](dotnet.md#the-rundown)",
      remedy = "`--mode outside`; a restart without `DOTNET_EnableDiagnostics=0`, and with a writable `TMPDIR` of under 80 bytes",
    },
    {
      code = "memory-tight",
      kind = "reason",
      cause = "a trace could get the target killed: little memory is free, or its limit cannot be seen",
      remedy = "`--mode outside`; a higher limit; running where the node's `/sys/fs/cgroup` is mounted; `--buffer`, at your risk",
    },
    {
      code = "descriptors-tight",
      kind = "reason",
      cause = "the target has under 32 descriptors to spare, and a trace could keep it from ever exiting",
      remedy = "`--mode outside`",
    },
    {
      code = "rundown-unsafe",
      kind = "reason; a note if an earlier rundown gave the names",
      cause = "a rundown [could crash the target](dotnet.md#collectible-assemblies)",
      remedy = "`--mode outside`; a capture of 10 s or more; `--force-rundown`, at your risk",
    },
    {
      code = "target-stopped",
      kind = "reason",
      cause = "a stopped process cannot answer",
      remedy = "`kill -CONT`",
    },
    {
      code = "runtime-starting ended-early",
      kind = "reason",
      cause = "it was not ready within 10 s, or ended first",
    },
    {
      code = "no-answer",
      kind = "reason",
      cause = "the port is busy, or the rundown is slow",
      remedy = "a longer `--timeout`",
    },
    {
      code = "command-failed unknown-command bad-answer foreign-socket",
      kind = "reason",
      cause = "the port refused, or is not this runtime's",
    },
    {
      code = "trace-gapped",
      kind = "reason",
      cause = "events did not fit in the buffer",
      remedy = "a larger `--buffer`",
    },
    {
      code = "trace-cut-off trace-too-large",
      kind = "reason",
      cause = "the target or jitprof died, or a trace passed 1 GiB; it is used as far as it goes",
    },
    {
      code = "trace-unreadable",
      kind = "reason",
      cause = "it is damaged, or of nettrace version 6 or later",
    },
    {
      code = "perf-map-used",
      kind = "note",
      cause = "the runtime could not be read or traced, and the names are from the perf map",
    },
    { code = "no-rundown", kind = "note", cause = "the options left no rundown to take" },
  },
  {
    title = "BOLT",
    columns = { "cause" },
    {
      code = "unreadable-config bad-config duplicate-app",
      cause = "`dfot.ini`; the message has the line and key",
    },
    {
      code = "not-elf no-relocations binary-stripped already-bolted",
      cause = "BOLT cannot take this binary",
    },
    {
      code = "few-samples profile-unreadable profile-stale bat-unsupported",
      cause = "there is no profile that fits it",
    },
    { code = "bolt-missing bolt-failed bolt-timeout", cause = "BOLT itself; see its log" },
    {
      code = "nothing-to-optimise",
      cause = "all of the profile is in [functions that BOLT cannot rearrange](bolt.md#functions-that-are-skipped)",
    },
    {
      code = "bolt-interrupted trial-interrupted",
      cause = "BOLT, or a verify or benchmark command, could not run to its end; [it is tried again](bolt.md#failed-attempts)",
    },
    {
      code = "verify-failed benchmark-failed not-faster optimised-crashed",
      cause = "the result was rejected",
    },
    {
      code = "bolt-would-lose",
      cause = "the result would [lack a part of the original](bolt.md#before-a-swap)",
    },
    {
      code = "cannot-start start-unknown",
      cause = "the result fails at its start; or the original does too, so that it takes a verify command to tell",
    },
    {
      code = "result-changed",
      cause = "the optimised binary was [stripped, patched or signed](bolt.md#when-the-file-at-the-path-changes)",
    },
    {
      code = "memory-unknown",
      cause = "jitprof cannot see the limits on its memory: give `--bolt-memory`",
    },
    {
      code = "out-of-reach",
      cause = "a share of the samples is in [libraries that are not optimised](bolt.md#shared-libraries)",
    },
    { code = "binary-replaced", cause = "an upgrade came first" },
    { code = "bolt-busy", cause = "another jitprof looks after this binary" },
    { code = "state-unsafe state-too-new state-damaged original-lost", cause = "the state folder" },
    {
      code = "no-such-binary binary-unreadable",
      cause = "the program's file is missing, or is no file that jitprof may read",
    },
    {
      code = "no-such-app ambiguous-app",
      cause = "the state folder has no app of that name, or several: give its path",
    },
    {
      code = "failed",
      cause = "an unexpected error in the service's work on one app; its log has the text",
    },
    { code = "not-no-lbr", cause = "the profile holds branches, not plain samples" },
    { code = "binary-mismatch", cause = "the optimised binary was made from another original" },
    {
      code = "candidate-rejected no-candidate",
      cause = "BOLT's result is the original or one rejected before; there is no result to swap in",
    },
  },
  {
    title = "Reading bundles and perf's files",
    columns = { "kind", "cause", "remedy" },
    {
      code = "file-cut-off",
      kind = "reason",
      cause = "perf did not finish the file; what it holds was read",
    },
    {
      code = "clocks-differ",
      kind = "note",
      cause = "a jitdump or trace is matched by address alone",
      remedy = "`perf record -k CLOCK_MONOTONIC`",
    },
    {
      code = "symbol-file-unused",
      kind = "note",
      cause = "a file of names fits none of the sampled processes",
      remedy = "`--pid`",
    },
    {
      code = "symbol-file-cut-off",
      kind = "note",
      cause = "a map's last line has no end, so its name may be cut short",
    },
    {
      code = "filtered",
      kind = "note",
      cause = "shares are of the samples that a filter left; the verdict is of all",
    },
    {
      code = "store-gap",
      kind = "reason above 10% of the range, else note",
      cause = "[a store](continuous.md#reporting-a-range) has no segment for part of the range",
      remedy = "`jitprof report` on the store shows what it holds",
    },
    {
      code = "node-missing",
      kind = "reason; a note if the node has no store",
      cause = "[a node's store](continuous.md#on-other-machines) could not be read, and is left out",
      remedy = "that of the node's own error",
    },
    {
      code = "segment-damaged",
      kind = "reason",
      cause = "a segment of the range cannot be read, and is left out",
      remedy = "`jitprof verify` on the store lists all such",
    },
    {
      code = "detail-captured",
      kind = "note",
      cause = "the store also has a detailed capture from this time, which a range never counts",
    },
    {
      code = "pids-reused",
      kind = "note",
      cause = "several processes in a range or a merge had one pid, so later ones have 10,000,000 added",
    },
    {
      code = "frequencies-differ",
      kind = "note",
      cause = "the inputs of a merge may differ in rate, so shares go by weight",
    },
    {
      code = "no-such-file no-such-store not-a-bundle wrong-format",
      kind = "error",
      cause = "an input is missing, or is not what it was given as",
    },
    {
      code = "unsealed-bundle",
      kind = "error",
      cause = "the capture still runs, was cut off, or could not be sealed",
      remedy = "`jitprof recover`",
    },
    {
      code = "damaged-bundle",
      kind = "error",
      cause = "its zip or manifest cannot be read, or a file differs from its sum",
      remedy = "copy it again",
    },
    {
      code = "newer-bundle",
      kind = "error",
      cause = "its `format` is of a later release",
      remedy = "the jitprof that made it",
    },
    {
      code = "several-bundles zip-refused",
      kind = "error",
      cause = "a zip holds more than one, or is past [a limit](bundle.md#zips)",
      remedy = "unpack it, and name one folder",
    },
    {
      code = "unsafe-zip",
      kind = "error",
      cause = "it has an entry that jitprof would never write",
      remedy = "do not unpack it",
    },
    {
      code = "no-samples",
      kind = "error",
      cause = "the input has none",
      remedy = "read its manifest",
    },
    {
      code = "no-such-event",
      kind = "error",
      cause = "the file has no such event, or `--event` names an unknown one",
      remedy = "as in the message",
    },
    {
      code = "no-sample-times no-wall-clock",
      kind = "error",
      cause = "`--from` or `--to` needs times, or a time of day, that the input lacks",
      remedy = "for the latter, seconds from the start",
    },
    {
      code = "profiles-differ",
      kind = "error",
      cause = "profiles of different kinds or events cannot be merged or compared",
      remedy = "capture both alike",
    },
  },
  {
    title = "On another machine",
    text = "These come from [`--ssh`](targets.md#over-ssh) and `--kube`. The far command's own errors keep their code and status.",
    columns = { "status", "cause", "remedy" },
    {
      code = "remote-unreachable",
      status = 3,
      cause = "the login failed, or ran no `sh`",
      remedy = "the lines above it are ssh's own",
    },
    { code = "remote-unsupported", status = 3, cause = "it is not Linux on x86-64 or arm64" },
    {
      code = "no-static-binary",
      status = 3,
      cause = "there is no jitprof here for its architecture, or one of another version",
      remedy = "[put it beside jitprof](targets.md#what-each-side-needs)",
    },
    {
      code = "remote-no-folder",
      status = 3,
      cause = "no folder there has room and allows execution",
      remedy = "`TMPDIR`, in the far shell's start-up file",
    },
    {
      code = "remote-not-started",
      status = 3,
      cause = "the binary arrived but did not run, as under fapolicyd",
      remedy = "install jitprof there",
    },
    {
      code = "sudo-refused",
      status = 3,
      cause = "a wrong password, no rule for this user, or `requiretty`",
      remedy = "log in as root",
    },
    {
      code = "sudo-needs-password",
      status = 3,
      cause = "there is no terminal here to ask at",
      remedy = "a terminal, or `NOPASSWD`",
    },
    {
      code = "remote-dir-unwritable",
      status = 3,
      cause = "the SSH user cannot write the copy",
      remedy = "`--remote-dir`",
    },
    {
      code = "connection-lost",
      status = 1,
      cause = "it closed, or was silent for 60 s",
      remedy = "the `scp` or `jitprof fetch` command in the message",
    },
    {
      code = "transfer-damaged",
      status = 1,
      cause = "the binary, or twice the bundle, differs from what was sent",
      remedy = "the same, or another try",
    },
    {
      code = "remote-failed",
      status = 1,
      cause = "the far jitprof was killed; what it had is sealed and delivered",
    },
  },
  {
    title = "In a cluster",
    text = "These come from [`--kube`](kubernetes.md), with status 3 unless noted. In a fleet each is one pod's.",
    columns = { "cause", "remedy" },
    {
      code = "kubectl-missing",
      cause = "neither `kubectl` nor `oc` is on the `PATH`",
      remedy = "`--kubectl PROGRAM`",
    },
    {
      code = "kube-unreachable",
      cause = "no such context, no connection, an expired login, or no answer in 120 s",
      remedy = "get `kubectl get pods` to work",
    },
    {
      code = "kube-forbidden",
      cause = "RBAC",
      remedy = "[`deploy/rbac.yaml`](deploy/rbac.yaml), or a `--helper-namespace` where you have its rights",
    },
    {
      code = "pod-security",
      cause = "Pod Security, an SCC or an admission policy refuses the helper pod",
      remedy = "the same",
    },
    {
      code = "kube-quota",
      cause = "a ResourceQuota or LimitRange refuses it",
      remedy = "another `--helper-namespace`",
    },
    {
      code = "no-such-workload no-such-namespace no-such-node",
      cause = "the cluster has none of that name",
      remedy = "`-n`, `--context`",
    },
    {
      code = "pod-not-running",
      cause = "the target is unscheduled, starting or crashing",
      remedy = "`kubectl describe pod`",
    },
    {
      code = "unsupported-node node-not-ready",
      cause = "Windows, another architecture than amd64 and arm64, or a node that is down",
      remedy = "another replica",
    },
    {
      code = "helper-image",
      cause = "the node cannot pull the image",
      remedy = "`--helper-image`",
    },
    {
      code = "node-full",
      cause = "the node takes no more pods; a warning if it only has nothing left to reserve",
      remedy = "another replica",
    },
    {
      code = "helper-not-started",
      cause = "the image has no `sh`, the runtime refuses the pod, it was deleted, or 180 s passed",
      remedy = "`--helper-image`, `--privileged`, `--node-dir`",
    },
    {
      code = "helper-not-adopted",
      cause = "warning: no Job could be made, so a pod that ends by itself stays listed",
      remedy = "the right to create Jobs",
    },
    {
      code = "helper-remains",
      cause = "warning: the pod was not seen to be gone",
      remedy = "the command in the message",
    },
    {
      code = "kubectl-failed",
      cause = "status 1: any other error of `kubectl`",
      remedy = "its own words are in the message",
    },
  },
  {
    title = "Other errors",
    columns = { "status", "cause" },
    {
      code = "unknown-option no-such-recipe",
      status = 2,
      cause = "a misspelt name; the message suggests the nearest",
    },
    {
      code = "bad-usage bad-value bad-target",
      status = 2,
      cause = "a wrong command, combination of arguments, value or target",
    },
    {
      code = "ambiguous-target",
      status = 2,
      cause = "several fit; the message has a command for each",
    },
    {
      code = "output-exists",
      status = 2,
      cause = "`-o` or a redirection would overwrite a capture or an input",
    },
    {
      code = "output-failed",
      status = 1,
      cause = "a result or a zip could not be written, or nothing reads the zip; a bundle stays in the folder named. A reader that leaves a printed result early is no error",
    },
    {
      code = "push-failed",
      status = 1,
      cause = "a [receiver](continuous.md#when-the-receiver-fails) could not be reached, or rejected some or all of a profile",
    },
    { code = "broken-recipe", status = 1, cause = "a recipe cannot be loaded, or extends itself" },
    {
      code = "bad-container-table",
      status = 1,
      cause = "`/etc/jitprof/containers.lua` is not [a valid table](targets.md#other-places-and-keys)",
    },
    {
      code = "bpf-rejected bpf-not-attached",
      status = 1,
      cause = "a recipe's BPF object could not be loaded or attached; the message ends with libbpf's log",
    },
  },
  {
    title = "Inside a recipe",
    text = [[
The [API](api.md) raises or returns these, and errno names such as `ENOENT`. Users meet them as the
cause within another finding.]],
    columns = { "cause" },
    { code = "cancelled timeout", cause = "a wait was ended from outside" },
    {
      code = "deadlock task-stuck",
      cause = "nothing can wake any task; a task goes on although it was cancelled",
    },
    { code = "closed", cause = "the handle was used after its end" },
    {
      code = "malformed truncated unsupported limit",
      cause = "input is damaged, ends early, is of an unknown kind, or is past [a limit](safety.md#limits-on-input)",
    },
    {
      code = "not-regular changed",
      cause = "a file is a FIFO or device; a binary was overwritten during the capture",
    },
    { code = "not-json", cause = "JSON cannot hold the value" },
    {
      code = "bad-address bad-response",
      cause = "an address is no IP address or `localhost`; an HTTP answer makes no sense",
    },
    { code = "bad-argument", cause = "an attach command's arguments are too many or too long" },
    {
      code = "starting hidden",
      cause = "the JVM has not filled its tables yet; the kernel hides its addresses",
    },
    {
      code = "signal-pending target-gone",
      cause = "why a change to the target could not be undone",
    },
  },
}
