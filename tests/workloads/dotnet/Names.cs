// Runs one method of every kind in turn, each for about as long, until SIGTERM or for 5 minutes.
// Most spend their time in Work.Spin, so they are on the stack whatever the compiler does.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq.Expressions;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Names;

public static class Work {
    public static long Sink;

    [MethodImpl(NoInlining | AggressiveOptimization)]
    public static int Spin() {
        long x = Sink;
        int turns = 50_000 + (int)((ulong)x >> 40) % 100_000; // out of step with any sampler
        for (int i = 0; i < turns; i++) x = (x ^ x >> 7) * 6364136223846793005 + i;
        return (int)(Sink = x);
    }
}

struct Point {
    public int X;
    [MethodImpl(NoInlining)] public override int GetHashCode() => Work.Spin() + X;
}

interface IShape { int Area(); }

class Square : IShape {
    [MethodImpl(NoInlining)] public Square() => Work.Sink += Work.Spin();
    [MethodImpl(NoInlining)] int IShape.Area() => Work.Spin() + 1;
    public int Side { [MethodImpl(NoInlining)] get => Work.Spin() + 1; }
}

static unsafe class Overloads {
    [MethodImpl(NoInlining)] public static int Add(int a) => Work.Spin() + 1;
    [MethodImpl(NoInlining)] public static int Add(string a, double b) => Work.Spin() + 1;
    [MethodImpl(NoInlining)] public static int Add(ref long a, byte* b, int[][] c, char[,] d) => Work.Spin() + 1;
    [MethodImpl(NoInlining)] public static int Add(Dictionary<string, List<Point>> a, int? b) => Work.Spin() + 1;
    [MethodImpl(NoInlining)] public static int Größe価格() => Work.Spin() + 1;
}

class Box<T> {
    [MethodImpl(NoInlining)] public static int Put(T item) => Work.Spin() + 1;

    public class Lid<U> {
        [MethodImpl(NoInlining)] public static int Close(T item, U other) => Work.Spin() + 1;
    }
}

static class Outer {
    public static class Middle {
        public static class Inner {
            [MethodImpl(NoInlining)] public static int Deep() => Work.Spin() + 1;
        }
    }

    [MethodImpl(NoInlining)] public static int Pick<T>(T[] items) => Work.Spin() + 1;
}

static class Checkout {
    // All of its time comes after it has been resumed, when its caller is no longer on the stack.
    public static async Task PriceAsync(Task before) {
        await before;
        Work.Sink += Work.Spin();
    }

    public static IEnumerable<int> Items() {
        yield return Work.Spin();
    }

    public static Func<int> Discount() => () => Work.Spin() + 1;

    public static int Total() {
        [MethodImpl(NoInlining)] static int Round(int cents) => Work.Spin() + cents;
        return Round(1) + 1;
    }

    [MethodImpl(NoInlining)]
    public static void Refund() {
        try {
            throw new InvalidOperationException();
        } catch (InvalidOperationException) {
            Work.Sink += Work.Spin();
        }
    }
}

static class Lines {
    [MethodImpl(NoInlining)]
    public static void Run() {
        Work.Spin(); // the first call
        Work.Sink++;
        Work.Spin(); // the second call
        Work.Sink++;
    }
}

// Only the copy of this assembly that is loaded from bytes runs this.
public static class FromBytes {
    [MethodImpl(NoInlining)] public static int Run() => Work.Spin() + 1;
}

static class Emitted {
    static readonly MethodInfo spin = typeof(Work).GetMethod("Spin");

    static void CallSpin(ILGenerator code) {
        code.Emit(OpCodes.Call, spin);
        code.Emit(OpCodes.Ldc_I4_1);
        code.Emit(OpCodes.Add);
        code.Emit(OpCodes.Ret);
    }

    public static Func<int, string, int> Dynamic() {
        var method = new DynamicMethod("Order.Serialize", typeof(int), new[] { typeof(int), typeof(string) });
        CallSpin(method.GetILGenerator());
        return method.CreateDelegate<Func<int, string, int>>();
    }

    public static Func<int> Compiled() =>
        Expression.Lambda<Func<int>>(Expression.Increment(Expression.Call(spin)), "Rule", null).Compile();

    public static Func<long, int> Built(string name, AssemblyBuilderAccess access) {
        TypeBuilder type = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName(name), access)
            .DefineDynamicModule(name).DefineType("Proxies." + name, TypeAttributes.Public);
        CallSpin(type.DefineMethod("Invoke", MethodAttributes.Public | MethodAttributes.Static,
            typeof(int), new[] { typeof(long) }).GetILGenerator());
        return type.CreateType().GetMethod("Invoke").CreateDelegate<Func<long, int>>();
    }

    // A program in a single file has no assembly of its own to read.
    public static Func<int> Loaded() {
        string path = typeof(Work).Assembly.Location;
        if (path == "") return Work.Spin;
        return Assembly.Load(File.ReadAllBytes(path)).GetType("Names.FromBytes").GetMethod("Run")
            .CreateDelegate<Func<int>>();
    }
}

static class Native {
    public delegate int Comparer(IntPtr left, IntPtr right);

    [DllImport("libc", SetLastError = true)]
    public static extern void qsort(int[] items, nint count, nint size, Comparer compare);

    public static readonly Comparer Compare = (left, right) => Work.Spin() & 1;
}

static class Program {
    static readonly Func<int, string, int> dynamic = Emitted.Dynamic();
    static readonly Func<int> compiled = Emitted.Compiled(), loaded = Emitted.Loaded();
    static readonly Func<long, int> lasting = Emitted.Built("Lasting", AssemblyBuilderAccess.Run);
    static readonly Func<long, int> passing = Emitted.Built("Passing", AssemblyBuilderAccess.RunAndCollect);

    static unsafe void Round() {
        long number = 0;
        Overloads.Add(1);
        Overloads.Add("", 1);
        Overloads.Add(ref number, null, null, null);
        Overloads.Add(null, (int?)1);
        Overloads.Größe価格();
        var square = new Square();
        number += ((IShape)square).Area() + square.Side + ((object)new Point { X = 1 }).GetHashCode();

        Box<int>.Put(0);
        Box<string>.Put("");
        Box<Point>.Put(default);
        Box<KeyValuePair<long, string>>.Put(default);
        Box<byte>.Lid<double>.Close(0, 0);
        Outer.Middle.Inner.Deep();
        Outer.Pick(new short[0]);

        var before = new TaskCompletionSource();
        Task price = Checkout.PriceAsync(before.Task);
        before.SetResult();
        price.Wait();
        foreach (int item in Checkout.Items()) number += item;
        number += Checkout.Discount()() + Checkout.Total();
        Checkout.Refund();
        Lines.Run();

        number += dynamic(0, "") + compiled() + loaded() + lasting(0) + passing(0);
        Native.qsort(new int[2], 2, sizeof(int), Native.Compare);

        // The library has these generic instances precompiled.
        new List<string> { "a", "b" }.ForEach(_ => Work.Spin());
        new Dictionary<int, int>(1, new SlowHash()).TryAdd(1, 1);
        Work.Sink += number;
    }

    class SlowHash : IEqualityComparer<int> {
        public bool Equals(int left, int right) => left == right;
        public int GetHashCode(int key) => Work.Spin();
    }

    static void Main() {
        var ended = new ManualResetEventSlim();
        using var handler = PosixSignalRegistration.Create(PosixSignal.SIGTERM, signal => {
            signal.Cancel = true;
            ended.Set();
        });
        Round();
        new Thread(() => { for (;;) Round(); }) { Name = "worker", IsBackground = true }.Start();
        Console.WriteLine("ready");
        ended.Wait(TimeSpan.FromMinutes(5));
    }
}
