// Publishes a program as the SDK does: dotnet Pack.dll FORM HOST FOLDER NAME
// FOLDER holds NAME.dll and all that it needs. The form "loose" adds the executable FOLDER/NAME;
// "single" and "compressed" also put everything into FOLDER/one/NAME.
using System;
using System.IO;
using System.Linq;
using Microsoft.NET.HostModel.AppHost;
using Microsoft.NET.HostModel.Bundle;

var (form, host, name) = (args[0], args[1], args[3]);
Directory.SetCurrentDirectory(args[2]);
HostWriter.CreateAppHost(host, name, name + ".dll");
if (form == "loose") return;
var files = Directory.GetFiles(".", "*.dll").Append(name).Append(name + ".runtimeconfig.json");
var options = form == "compressed" ? BundleOptions.EnableCompression : BundleOptions.None;
new Bundler(name, "one", options, null, null, new Version(6, 0))
    .GenerateBundle(files.Select(file => new FileSpec(file, Path.GetFileName(file))).ToList());
