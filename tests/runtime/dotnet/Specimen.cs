// A small assembly with one of each form that a signature or a sequence point can take.
using System;
using System.Collections.Generic;
using System.Threading.Tasks;

namespace Forms.Of {
  public unsafe class Outer<T> {
    public struct Inner<U> {
      public class Größe {
        public V Mix<V>(T type, U[] inner, ref V method) => method;
      }
    }

    public void Primitives(bool a, char b, sbyte c, byte d, short e, ushort f, int g, uint h, long i,
      ulong j, float k, double l, string m, object n, nint o, nuint p, TypedReference q) { }
    public virtual void Shapes(int[,,] cube, int[][] rows, void** pointer, in decimal modified) { }
    public void Nested(Dictionary<string, List<T>>.Enumerator foreign, Inner<int>.Größe own) { }
  }

  public class Empty { }

  public static class Lines {
    public static async Task<int> Later(IEnumerable<int> numbers) {
      int sum = 0;
      foreach (int number in numbers) {
        await Task.Yield();
        sum += number;
      }
      return sum;
    }

    public static void Elsewhere() {
      Console.WriteLine(1);
#line 70000 "Generated/View.cshtml"
      Console.WriteLine(2);
#line hidden
      Console.WriteLine(3);
#line default
      Console.WriteLine(
        4);
    }

    public static unsafe void Call(delegate*<int, void> function, int argument) => function(argument);
  }
}
