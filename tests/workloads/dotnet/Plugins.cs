// Runs code that could be unloaded, and never is, while it collects garbage many times a second.
// With an argument it only lets a thread wait, and is then killed.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Plugins;

public struct Price { }

public static class Program {
    public static object Garbage;

    [MethodImpl(NoInlining)]
    public static int Allocate() {
        for (int i = 0; i < 3000; i++) Garbage = new byte[200];
        return 1;
    }

    // The library's List is compiled for this copy's own Price, and belongs to both assemblies.
    public static void InPlugin() => new List<Price> { default }.ForEach(_ => Allocate());

    static void CallAllocate(ILGenerator code) {
        code.Emit(OpCodes.Call, typeof(Program).GetMethod("Allocate"));
        code.Emit(OpCodes.Pop);
        code.Emit(OpCodes.Ldc_I4_1);
        code.Emit(OpCodes.Ret);
    }

    // So many methods make the runtime widen its tables. Those of two types alternate.
    static Func<int> Built() {
        TypeBuilder outer = AssemblyBuilder
            .DefineDynamicAssembly(new AssemblyName("Built"), AssemblyBuilderAccess.Run)
            .DefineDynamicModule("Built").DefineType("Built.Outer", TypeAttributes.Public);
        TypeBuilder inner = outer.DefineNestedType("Inner", TypeAttributes.NestedPublic);
        for (int number = 0; number < 5000; number++)
            CallAllocate((number % 2 == 0 ? outer : inner).DefineMethod("Step" + number,
                MethodAttributes.Public | MethodAttributes.Static, typeof(int), null).GetILGenerator());
        outer.CreateType();
        return inner.CreateType().GetMethod("Step4999").CreateDelegate<Func<int>>();
    }

    static Func<List<Price>, Price[], int> Dynamic() {
        var method = new DynamicMethod("Total", typeof(int), new[] { typeof(List<Price>), typeof(Price[]) });
        CallAllocate(method.GetILGenerator());
        return method.CreateDelegate<Func<List<Price>, Price[], int>>();
    }

    [MethodImpl(NoInlining | NoOptimization)]
    static void WaitForEver() => Thread.Sleep(Timeout.Infinite);

    static void Main(string[] arguments) {
        if (arguments.Length > 0) {
            var waiter = new Thread(WaitForEver);
            waiter.Start();
            while (waiter.ThreadState != System.Threading.ThreadState.WaitSleepJoin) Thread.Sleep(10);
            Thread.Sleep(3000);
            Process.GetCurrentProcess().Kill();
        }
        var plugin = new AssemblyLoadContext(null, isCollectible: true)
            .LoadFromAssemblyPath(typeof(Program).Assembly.Location)
            .GetType("Plugins.Program").GetMethod("InPlugin").CreateDelegate<Action>();
        var (built, dynamic) = (Built(), Dynamic());
        for (int round = 0; round < 1_000_000; round++) {
            plugin();
            built();
            dynamic(null, null);
            if (round == 0) Console.WriteLine("ready");
        }
    }
}
