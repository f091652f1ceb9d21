// Habits of services that keep the runtime itself busy, or short of descriptors: Habits.dll MODE
// It prints "ready", and its thread "worker" works until the file /tmp/go appears.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Linq.Expressions;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Habits;

static class Api {
    public static long Sink;
    static readonly object[] kept = new object[200_000];

    [MethodImpl(NoInlining)]
    static long Spin(long x) {
        for (int i = 0; i < 200_000; i++) x = (x ^ x >> 7) * 6364136223846793005 + i;
        return x;
    }

    [MethodImpl(NoInlining)]
    public static void Allocate() {
        for (int i = 0; i < kept.Length; i++) kept[i] = new byte[200];
    }

    [MethodImpl(NoInlining)]
    public static void Collect() {
        GC.Collect();
        Sink++;
    }

    [MethodImpl(NoInlining)]
    public static void Fail() {
        try { throw new InvalidOperationException(); } catch (InvalidOperationException) { Sink++; }
    }

    [MethodImpl(NoInlining)]
    public static void Compile() {
        ParameterExpression x = Expression.Parameter(typeof(long));
        Expression body = x;
        for (long i = 1; i < 100; i++) body = Expression.Add(Expression.Divide(body, x), Expression.Constant(i));
        Sink += Expression.Lambda<Func<long, long>>(body, x).Compile()(3);
    }

    static IEnumerable<long> Items() {
        yield return Spin(1);
    }

    // All its work is done after it has resumed on another thread.
    public static async Task PriceAsync() {
        await Task.Yield();
        Sink += Items().Select(item => Spin(item) + 1).Sum(item => item & 1) + Round(Sink);

        [MethodImpl(NoInlining)]
        static long Round(long price) => Spin(price) + 1;
    }
}

static class Program {
    static readonly List<IDisposable> hoard = new();

    // Takes all descriptors but `spare`.
    static void Hoard(int spare) {
        try { for (;;) hoard.Add(File.OpenHandle("/dev/null")); } catch (IOException) { }
        for (; spare > 0; spare--) hoard[spare].Dispose();
        Console.WriteLine("full");
    }

    static void Main(string[] arguments) {
        Action work = arguments[0] switch {
            "allocate" => Api.Allocate,
            "collect" => Api.Collect,
            "fail" => Api.Fail,
            "compile" => Api.Compile,
            "async" => () => Api.PriceAsync().Wait(),
            "hoard" => () => Thread.Sleep(1),
            _ => throw new ArgumentException("there is no mode " + arguments[0]),
        };
        // Whatever Hoard needs is loaded while that is still possible.
        try { File.OpenHandle("/no/such/file"); } catch (IOException) { }
        work();
        Console.WriteLine("ready"); // first, since endless collections starve this thread
        new Thread(() => { for (;;) work(); }) { Name = "worker", IsBackground = true }.Start();
        while (!File.Exists("/tmp/go")) {
            if (hoard.Count == 0 && File.Exists("/tmp/hoard")) Hoard(int.Parse(arguments[1]));
            Thread.Sleep(20);
        }
        hoard.ForEach(file => file.Dispose());
    }
}
