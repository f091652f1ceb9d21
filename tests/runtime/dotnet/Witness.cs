// Prints what .NET's own libraries say of an assembly, as lines of fields between tabs.
using System;
using System.Collections;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Reflection.Metadata;
using System.Reflection.Metadata.Ecma335;
using System.Text.Json;
using System.Text.RegularExpressions;
using System.Threading;
using System.Threading.Tasks;
using Microsoft.NET.HostModel.Bundle;

static class Witness {
  static readonly StreamWriter output = new(Console.OpenStandardOutput());
  static readonly System.Collections.Generic.Dictionary<Type, string> primitives = new() {
    [typeof(void)] = "void", [typeof(bool)] = "bool", [typeof(char)] = "wchar",
    [typeof(sbyte)] = "int8", [typeof(byte)] = "uint8", [typeof(short)] = "int16",
    [typeof(ushort)] = "uint16", [typeof(int)] = "int32", [typeof(uint)] = "uint32",
    [typeof(long)] = "int64", [typeof(ulong)] = "uint64", [typeof(float)] = "float32",
    [typeof(double)] = "float64", [typeof(string)] = "string", [typeof(object)] = "object",
    [typeof(nint)] = "native int", [typeof(nuint)] = "native uint",
    [typeof(TypedReference)] = "refany",
  };

  static void Print(params object[] fields) => output.WriteLine(string.Join('\t', fields));

  static string Spell(Type type) {
    if (primitives.TryGetValue(type, out var name)) return name;
    if (type.IsGenericParameter)
      return (type.IsGenericMethodParameter ? "!!" : "!") + type.GenericParameterPosition;
    if (type.HasElementType)
      return Spell(type.GetElementType()) + type.Name[type.GetElementType().Name.Length..];
    name = (type.IsNested || type.Namespace == null ? "" : type.Namespace + ".") + type.Name;
    if (!type.IsGenericType) return name;
    return $"{name}[{string.Join(',', type.GetGenericArguments().Select(Spell))}]";
  }

  // Each method's row, type, name and signature, but for those with function pointers.
  static void Names(Assembly assembly) {
    const BindingFlags own = BindingFlags.DeclaredOnly | BindingFlags.Public |
      BindingFlags.NonPublic | BindingFlags.Static | BindingFlags.Instance;
    foreach (var type in assembly.GetTypes())
      foreach (var method in type.GetMembers(own).OfType<MethodBase>()) {
        var result = (method as MethodInfo)?.ReturnType ?? typeof(void);
        var parameters = method.GetParameters().Select(parameter => parameter.ParameterType);
        if (!parameters.Append(result).Any(each => each.ToString().Contains('(')))
          Print(method.MetadataToken & 0xffffff, type.FullName.Replace("\\", ""), method.Name,
            $"{Spell(result)} ({string.Join(',', parameters.Select(Spell))})");
      }
  }

  // Each sequence point's row, IL offset, line (0 if it is hidden) and file.
  static void Lines(string path) {
    var pdb = MetadataReaderProvider.FromPortablePdbStream(File.OpenRead(path)).GetMetadataReader();
    foreach (var method in pdb.MethodDebugInformation)
      foreach (var point in pdb.GetMethodDebugInformation(method).GetSequencePoints())
        Print(MetadataTokens.GetRowNumber(method), point.Offset,
          point.IsHidden ? 0 : point.StartLine, pdb.GetString(pdb.GetDocument(point.Document).Name));
  }

  static void PrintFrames() {
    foreach (var frame in new StackTrace().GetFrames()) {
      var method = frame.GetMethod();
      if (method is { IsGenericMethod: false, DeclaringType.IsGenericType: false })
        Print("frame", method.Module.Assembly.GetName().Name, method.MetadataToken & 0xffffff,
          frame.GetNativeOffset(), frame.GetILOffset());
    }
  }

  // Uses much precompiled code, and prints frames within it and where each DLL is mapped.
  static void Work() {
    var orders = Enumerable.Range(0, 99).Select(id => new { id, text = $"{id * 1.5}" });
    JsonSerializer.Serialize(orders.OrderBy(order => order.text).ToDictionary(order => order.text));
    Regex.Replace("a", "[a-c]+", _ => { PrintFrames(); return ""; });
    new ArrayList { 2, 1 }.Sort(System.Collections.Generic.Comparer<object>.Create((_, _) => {
      PrintFrames();
      return 0;
    }));
    Task.Run(PrintFrames).ContinueWith(_ => PrintFrames()).Wait();
    var source = new CancellationTokenSource();
    source.Token.Register(PrintFrames);
    source.Cancel();
    foreach (var fields in File.ReadLines("/proc/self/maps").Select(line => line.Split(' ')))
      if (fields[^1].EndsWith(".dll"))
        Print("map", fields[0].Replace('-', '\t'), fields[2], fields[^1]);
  }

  // Makes the single-file program FOLDER/FORM, of Specimen and its PDB.
  static void Bundle(string host, string folder, string form) {
    var options = BundleOptions.BundleSymbolFiles |
      (form == "compressed" ? BundleOptions.EnableCompression : 0);
    var files = new[] { "Witness.dll", "Witness.pdb", "Specimen.dll", "Specimen.pdb" }
      .Select(name => new FileSpec(Path.Combine(folder, name), name));
    new Bundler(form, folder, options, null, null, new Version(6, 0))
      .GenerateBundle(files.Append(new FileSpec(host, form)).ToList());
  }

  static void Main(string[] words) {
    switch (words[0]) {
      case "names": Names(words.Length > 1 ? Assembly.LoadFile(words[1]) : typeof(int).Assembly); break;
      case "lines": Lines(words[1]); break;
      case "work": Work(); break;
      case "bundle": Bundle(words[1], words[2], words[3]); break;
    }
    output.Flush();
  }
}
