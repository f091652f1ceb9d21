# The .NET workloads. They are built for .NET 6 with the compiler alone, and run on later versions.
# Each holds the path of its debug file on a made-up build machine, which no bundle may show.
DOTNET_HOME := $(JITPROF_TOOLS)/dotnet6/lib/dotnet
DOTNET_REFERENCES := $(wildcard $(DOTNET_HOME)/packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll)

workloads: $(if $(DOTNET_REFERENCES),$(patsubst %,$(BUILD)/workloads/dotnet/%.dll,Shop Paced Chain))

$(BUILD)/workloads/dotnet/%.dll: $(addprefix tests/workloads/dotnet/,%.cs Shop.runtimeconfig.json)
	install -D -m 644 $(filter %.json,$^) $(@D)/$*.runtimeconfig.json
	@DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 $(DOTNET_HOME)/dotnet \
		$(DOTNET_HOME)/sdk/*/Roslyn/bincore/csc.dll -nologo -nostdlib -optimize+ -warnaserror \
		-unsafe -debug:portable -pathmap:$(abspath $(@D))=/home/builder/secret-project \
		-out:$@ $(addprefix -reference:,$(DOTNET_REFERENCES)) $<
