// Once it is ready, it is always in Main and Outer, and mostly in Middle and Leaf too. The calls are
// short, so that samples fall on the way into and out of them.
using System;
using System.Runtime.CompilerServices;
using static System.Runtime.CompilerServices.MethodImplOptions;

static class Chain {
    public static long Result;

    [MethodImpl(NoInlining)]
    static long Leaf(long x) => x * x % 1009 + x;

    [MethodImpl(NoInlining)]
    static long Middle(long x) => Leaf(x) + 1;

    [MethodImpl(NoInlining)]
    static long Outer(long x, long steps) {
        for (; steps > 0; steps--) x = Middle(x);
        return x;
    }

    static void Main() {
        Result = Outer(1, 100);
        Console.WriteLine("ready");
        Result = Outer(Result, 1L << 34);
    }
}
