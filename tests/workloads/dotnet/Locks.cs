// "clerk" waits for a monitor in two ways. Other threads wait for a pulse, for work, or for the
// garbage collector. It prints a line each round.
using System;
using System.Runtime.CompilerServices;
using System.Threading;

static class Locks {
    static readonly object ledger = new(), news = new();
    static volatile bool isOnErrand;
    static volatile object litter;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Enter() {
        lock (ledger)
            isOnErrand = false;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void TryEnter() {
        if (!Monitor.TryEnter(ledger, TimeSpan.FromMinutes(10)))
            throw new TimeoutException();
        isOnErrand = false;
        Monitor.Exit(ledger);
    }

    // It enters the monitor only once, since that is a wait for a lock if a collection holds it up.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void AwaitNews() {
        lock (news)
            while (true)
                Monitor.Wait(news, 20);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Allocate() {
        for (int count = 0; count < 2000; count++)
            litter = new byte[1000];
        Thread.Sleep(5);
    }

    static Thread Repeat(string name, Action action) {
        var thread = new Thread(() => {
            while (true)
                action();
        }) { Name = name };
        thread.Start();
        return thread;
    }

    static void Main() {
        Action errand = null;
        var go = new AutoResetEvent(false);
        Thread clerk = Repeat("clerk", () => {
            go.WaitOne();
            isOnErrand = true;
            errand();
        });
        Repeat("listener", AwaitNews);
        Repeat("litterer", Allocate);
        for (string line = "ready";; line = "round") {
            foreach (Action each in new Action[] { Enter, TryEnter }) {
                lock (ledger) {
                    errand = each;
                    go.Set();
                    while (!isOnErrand || clerk.ThreadState != ThreadState.WaitSleepJoin)
                        Thread.Sleep(1);
                    GC.Collect();
                    Thread.Sleep(10);
                }
                while (isOnErrand)
                    Thread.Sleep(1);
            }
            ThreadPool.QueueUserWorkItem(_ => {});
            Console.WriteLine(line);
        }
    }
}
