# The .NET workloads. They are built for .NET 6 with the compiler alone, and run on later versions.
# Each holds the path of its debug file on a made-up build machine, which no bundle may show.
DOTNET_HOME := $(JITPROF_TOOLS)/dotnet6/lib/dotnet
DOTNET_REFERENCES := $(wildcard $(DOTNET_HOME)/packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll)
DOTNET_BUILD := $(BUILD)/workloads/dotnet
DOTNET_WORKLOADS := $(patsubst tests/%.cs,$(BUILD)/%.dll,$(wildcard tests/workloads/dotnet/*.cs))
DOTNET_CONFIG := tests/workloads/dotnet/Shop.runtimeconfig.json

workloads: $(if $(DOTNET_REFERENCES),$(DOTNET_WORKLOADS))

$(DOTNET_BUILD)/%.dll: tests/workloads/dotnet/%.cs $(DOTNET_CONFIG)
	@mkdir -p $(@D)
	sed 's/NETCore/$(or $(DOTNET_FRAMEWORK),NETCore)/' $(DOTNET_CONFIG) >$(@D)/$*.runtimeconfig.json
	$(if $(DOTNET_LIBRARY),install -m 644 $(DOTNET_LIBRARY) $(@D))
	@DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 $(DOTNET_HOME)/dotnet \
		$(DOTNET_HOME)/sdk/*/Roslyn/bincore/csc.dll -nologo -nostdlib -optimize+ -warnaserror \
		-unsafe -debug:portable -pathmap:$(abspath $(@D))=/home/builder/secret-project \
		-out:$@ $(addprefix -reference:,$(DOTNET_REFERENCES) $(DOTNET_LIBRARY)) $<

ASPNET_WORKLOADS := $(DOTNET_BUILD)/Service.dll $(DOTNET_BUILD)/Store.dll
$(ASPNET_WORKLOADS): DOTNET_FRAMEWORK := AspNetCore
$(ASPNET_WORKLOADS): DOTNET_REFERENCES += \
	$(wildcard $(DOTNET_HOME)/packs/Microsoft.AspNetCore.App.Ref/*/ref/*/*.dll)
$(DOTNET_BUILD)/Pack.dll: DOTNET_LIBRARY = \
	$(wildcard $(DOTNET_HOME)/sdk/*/Microsoft.NET.HostModel.dll)
