// The .NET program that tests profile: dotnet Shop.dll MODE SECONDS [METHODS]
// It compiles METHODS methods that it never calls, warms up, prints "ready" and works for SECONDS.
// Each mode's threads have names that tell a test what their stacks must hold.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Text;
using System.Threading;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Shop;

// 75% of the time is under Heavy and 25% under Light.
static class Ledger {
    public static long Sink;

    [MethodImpl(NoInlining)]
    public static long Heavy(int rounds) {
        long x = rounds;
        for (int i = 0; i < rounds; i++) x = (x ^ x >> 7) * 6364136223846793005 + i;
        return x;
    }

    [MethodImpl(NoInlining)]
    public static long Light(int rounds) {
        long x = rounds;
        for (int i = 0; i < rounds; i++) x = (x ^ x >> 7) * 6364136223846793005 + i;
        return x;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    public static void Settle(int rounds) => Sink += Heavy(3 * rounds) + Light(rounds);

    [MethodImpl(NoInlining)]
    public static void Doze() => Thread.Sleep(Timeout.Infinite);
}

// The same shares, but the time goes to one leaf that is too simple to get a frame.
static class Frameless {
    [MethodImpl(NoInlining | AggressiveOptimization)]
    static long Leaf(long x) {
        x = (x ^ x >> 7) * 6364136223846793005;
        x = (x ^ x >> 9) * 6364136223846793005;
        x = (x ^ x >> 11) * 6364136223846793005;
        return (x ^ x >> 13) * 6364136223846793005;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static long Often(long x) {
        for (int i = 0; i < 3000; i++) x = Leaf(x + i);
        return x;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static long Seldom(long x) {
        for (int i = 0; i < 1000; i++) x = Leaf(x + i);
        return x;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    public static void Run() => Ledger.Sink = Seldom(Often(Ledger.Sink)) + 1;
}

class Shelf<T> {
    [MethodImpl(NoInlining)]
    public long Count(T item, int[] sizes, ref long total) => total += Ledger.Light(sizes[0]) + 1;
}

static class Kinds {
    [MethodImpl(NoInlining)]
    static void Prüfen価格(string text) => Ledger.Sink += Ledger.Light(20000) + text.Length;

    static async Task Fetch() {
        await Task.CompletedTask;
        Ledger.Sink += Ledger.Light(20000);
    }

    // Called once, so only on-stack replacement can optimise it.
    public static void Endless() {
        for (long x = 1; ; x = x * 31 + 7) Ledger.Sink = x;
    }

    public static void Run() {
        long total = 0;
        int[] sizes = { 20000 };
        new Shelf<int>().Count(1, sizes, ref total);
        new Shelf<string>().Count("", sizes, ref total);
        Prüfen価格("");
        Fetch().Wait();
        Ledger.Sink += decimal.Parse("12345.678").GetHashCode();
    }
}

static class Emitted {
    static void Spin(ILGenerator code) {
        Label again = code.DefineLabel();
        code.MarkLabel(again);
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Ldc_I4_1);
        code.Emit(OpCodes.Sub);
        code.Emit(OpCodes.Dup);
        code.Emit(OpCodes.Starg_S, (byte)0);
        code.Emit(OpCodes.Brtrue, again);
        code.Emit(OpCodes.Ldc_I4_0);
        code.Emit(OpCodes.Ret);
    }

    static TypeBuilder NewType(ModuleBuilder module, string name) =>
        module.DefineType(name, TypeAttributes.Public);

    static ModuleBuilder NewModule(string name, AssemblyBuilderAccess access) =>
        AssemblyBuilder.DefineDynamicAssembly(new AssemblyName(name), access).DefineDynamicModule(name);

    static ILGenerator NewMethod(TypeBuilder type, string name) =>
        type.DefineMethod(name, MethodAttributes.Public | MethodAttributes.Static, typeof(int),
            new[] { typeof(int) }).GetILGenerator();

    public static Func<int, int> Dynamic(string name) {
        var method = new DynamicMethod(name, typeof(int), new[] { typeof(int) });
        Spin(method.GetILGenerator());
        return method.CreateDelegate<Func<int, int>>();
    }

    public static Func<int, int> Collectible(string name) {
        TypeBuilder type = NewType(NewModule("Plugin", AssemblyBuilderAccess.RunAndCollect), "Plugin");
        Spin(NewMethod(type, name));
        return type.CreateType().GetMethod(name).CreateDelegate<Func<int, int>>();
    }

    public static void Many(int count) {
        ModuleBuilder module = NewModule("Bulk", AssemblyBuilderAccess.Run);
        for (int first = 0; first < count; first += 500) {
            TypeBuilder type = NewType(module, "Bulk.Generated.Handlers" + first);
            for (int index = first; index < first + 500; index++) {
                ILGenerator code = NewMethod(type, "Handle" + index);
                code.Emit(OpCodes.Ldarg_0);
                code.Emit(OpCodes.Ldc_I4, index);
                code.Emit(OpCodes.Add);
                code.Emit(OpCodes.Ret);
            }
            foreach (MethodInfo method in type.CreateType().GetMethods(BindingFlags.Public | BindingFlags.Static))
                RuntimeHelpers.PrepareMethod(method.MethodHandle);
        }
    }
}

// Thread "genN" runs the method GenN, which is then freed for the next to take its address.
static class Generations {
    static int count;
    // Without one that stays, the runtime gives up the whole heap of dynamic code each time.
    static readonly Func<int, int> anchor = Emitted.Dynamic("Anchor");

    public static void Run() {
        int number = count++;
        anchor(1);
        Program.Start("gen" + number, () => {
            string name = "Gen" + number;
            (number % 3 == 2 ? Emitted.Collectible(name) : Emitted.Dynamic(name))(30_000_000);
        }).Join();
        for (int round = 0; round < 4; round++) {
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }
}

// Collectible assemblies: one that stays, or as many as can come and go.
static class Plugins {
    static Func<int, int> kept;

    public static void Keep() => (kept ??= Emitted.Collectible("Kept"))(30_000_000);

    public static void Churn() {
        Emitted.Collectible("Brief")(1);
        for (int round = 0; round < 4; round++) {
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }
}

// What a service does: allocation, collections, interfaces, delegates and text.
static class Orders {
    record Order(int Id, string Customer, decimal Price);

    public static void Run() {
        var totals = new SortedDictionary<string, decimal>();
        IEnumerable<Order> orders =
            Enumerable.Range(0, 500).Select(id => new Order(id, "customer " + id % 37, id * 1.25m));
        foreach (var group in orders.Where(order => order.Id % 3 != 0).GroupBy(order => order.Customer))
            totals[group.Key] = group.Sum(order => order.Price);
        var text = new StringBuilder();
        foreach (var (customer, total) in totals.OrderBy(pair => pair.Value))
            text.Append(customer).Append('=').Append(total);
        Ledger.Sink += text.ToString().GetHashCode();
    }
}

// Its signature has the types that the runtime spells in ways of its own.
static unsafe class Exotic {
    [MethodImpl(NoInlining)]
    static void Sizes(nint a, nuint b, int c, uint d, nuint* e, List<nint> f, TypedReference g,
                      delegate*<nint, delegate*<void>> h, char i) => Ledger.Sink += Ledger.Light(20000) + 1;

    public static void Run() {
        int number = 0;
        Sizes(0, 0, 0, 0, null, null, __makeref(number), null, 'x');
    }
}

static class Waits {
    [MethodImpl(NoInlining)]
    static void Long() { Thread.Sleep(300); Ledger.Sink++; }

    [MethodImpl(NoInlining)]
    static void Short() { Thread.Sleep(100); Ledger.Sink++; }

    public static void Run() {
        Long();
        Short();
    }
}

static class Program {
    public static Thread Start(string name, ThreadStart work) {
        var thread = new Thread(work) { Name = name, IsBackground = true };
        thread.Start();
        return thread;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Repeat(Action work) {
        for (;;) work();
    }

    static void Main(string[] arguments) {
        string mode = arguments[0];
        // "parent:MODE" only waits for a child in that mode.
        if (mode.StartsWith("parent:")) {
            string[] line = { typeof(Program).Assembly.Location, mode["parent:".Length..], arguments[1] };
            System.Diagnostics.Process.Start(Environment.ProcessPath, line).WaitForExit();
            return;
        }
        Emitted.Many(arguments.Length > 2 ? int.Parse(arguments[2]) : 0);
        Action work = mode switch {
            // Rounds vary in length, so no sampling period can lock on.
            "shares" => () => Ledger.Settle(10_000 + (int)((ulong)Ledger.Sink >> 40) % 20_000),
            "exotic" => Exotic.Run,
            "frameless" => Frameless.Run,
            "kinds" => Kinds.Run,
            "generations" => Generations.Run,
            "plugin" => Plugins.Keep,
            "churn" => Plugins.Churn,
            "orders" => Orders.Run,
            "light" => () => { Ledger.Settle(200003); Thread.Sleep(8); },
            "waits" => Waits.Run,
            "idle" => () => Thread.Sleep(500),
            _ => throw new ArgumentException("there is no mode " + mode),
        };
        work();
        Start("sleeper", Ledger.Doze);
        Start("worker", () => Repeat(work));
        if (mode == "kinds") Start("endless", Kinds.Endless);
        Console.WriteLine("ready");
        Thread.Sleep(TimeSpan.FromSeconds(double.Parse(arguments[1])));
    }
}
