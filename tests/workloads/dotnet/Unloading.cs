// Makes code, runs it hot and unloads it, without pause and in every way that .NET has. Generation N
// is the method HotN, with N in six digits. Only the thread "genN" runs it, from Program.Call.
// All have one shape, so each takes over the addresses and the runtime's records of an earlier one.
// With the argument "again", generation 8 is made over and over, and generation 4 every 20th time.
using System;
using System.IO;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using System.Text;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Unloading;

// Copies of this assembly are loaded with other digits in these two names.
public static class Plugin000000 {
    public static int Hot000000(int rounds) {
        while (--rounds != 0) { }
        return 0;
    }
}

static class Program {
    static readonly byte[] image = File.ReadAllBytes(typeof(Program).Assembly.Location);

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

    static MethodInfo Dynamic(string digits) {
        var method = new DynamicMethod("Hot" + digits, typeof(int), new[] { typeof(int) });
        Spin(method.GetILGenerator());
        return method;
    }

    static MethodInfo Built(string digits) {
        TypeBuilder type = AssemblyBuilder
            .DefineDynamicAssembly(new AssemblyName("Built"), AssemblyBuilderAccess.RunAndCollect)
            .DefineDynamicModule("Built").DefineType("Unloading.Plugin" + digits, TypeAttributes.Public);
        Spin(type.DefineMethod("Hot" + digits, MethodAttributes.Public | MethodAttributes.Static,
            typeof(int), new[] { typeof(int) }).GetILGenerator());
        return type.CreateType().GetMethod("Hot" + digits);
    }

    // Each file has the same path and size as the one before.
    static MethodInfo Loaded(string digits, bool fromFile) {
        byte[] copy = Encoding.Latin1.GetBytes(Encoding.Latin1.GetString(image)
            .Replace("Hot000000", "Hot" + digits).Replace("Plugin000000", "Plugin" + digits));
        var context = new AssemblyLoadContext(null, isCollectible: true);
        Assembly assembly;
        if (fromFile) {
            string path = Path.GetFullPath("Plugin.dll");
            File.Delete(path);
            File.WriteAllBytes(path, copy);
            assembly = context.LoadFromAssemblyPath(path);
        } else {
            assembly = context.LoadFromStream(new MemoryStream(copy));
        }
        MethodInfo method = assembly.GetType("Unloading.Plugin" + digits).GetMethod("Hot" + digits);
        context.Unload();
        return method;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Call(Func<int, int> hot, int rounds) => hot(rounds) + 1;

    // Most live for a few milliseconds, and one in 29 for long enough to be seen alive.
    [MethodImpl(NoInlining)]
    static void Generation(int number) {
        string digits = number.ToString("D6");
        MethodInfo method = (number % 4) switch {
            0 => Dynamic(digits),
            1 => Built(digits),
            _ => Loaded(digits, fromFile: number % 4 == 3),
        };
        var hot = method.CreateDelegate<Func<int, int>>();
        hot(1);
        int rounds = number % 29 == 0 ? 500_000_000 : 1_000_000 << number % 5;
        var thread = new Thread(() => Call(hot, rounds)) { Name = "gen" + digits };
        thread.Start();
        thread.Join();
    }

    static void Main(string[] arguments) {
        // Without one that stays, the runtime gives up the whole heap of dynamic code each time.
        var anchor = Dynamic("Anchor").CreateDelegate<Func<int, int>>();
        for (int number = 1; number < 1_000_000; number++) {
            anchor(1);
            Generation(arguments.Length == 0 ? number : number % 20 == 0 ? 4 : 8);
            for (int round = 0; round < 4; round++) {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
            if (number == 4) Console.WriteLine("ready");
        }
    }
}
