# The files that the tests of .NET's assemblies read, and the program that tells what is in them.
ASSEMBLIES := $(BUILD)/workloads/assemblies
RUN_DOTNET = DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 $(DOTNET_HOME)/dotnet
COMPILE_ASSEMBLY = $(RUN_DOTNET) $(DOTNET_HOME)/sdk/*/Roslyn/bincore/csc.dll -nologo -nostdlib \
	-optimize+ -warnaserror -unsafe -out:$@ $(addprefix -reference:,$(DOTNET_REFERENCES)) $<

.PHONY: assemblies
assemblies: $(if $(DOTNET_REFERENCES),$(addprefix $(ASSEMBLIES)/,Embedded.dll single compressed))
workloads: assemblies
$(patsubst %,$(BUILD)/tests/runtime/dotnet/%_test,assembly unusual_assembly): | assemblies

$(ASSEMBLIES)/Witness.dll: tests/runtime/dotnet/Witness.cs
	install -D -m 644 tests/workloads/dotnet/Shop.runtimeconfig.json $(@:.dll=.runtimeconfig.json)
	install -m 644 $(DOTNET_HOME)/sdk/*/Microsoft.NET.HostModel.dll $(@D)
	@$(COMPILE_ASSEMBLY) -debug:portable -reference:$(@D)/Microsoft.NET.HostModel.dll

$(ASSEMBLIES)/Specimen.dll $(ASSEMBLIES)/Embedded.dll: tests/runtime/dotnet/Specimen.cs
	@mkdir -p $(@D)
	@$(COMPILE_ASSEMBLY) -target:library -debug:$(if $(findstring Embedded,$(@F)),embedded,portable)

$(ASSEMBLIES)/single $(ASSEMBLIES)/compressed: $(ASSEMBLIES)/Witness.dll $(ASSEMBLIES)/Specimen.dll
	$(RUN_DOTNET) $< bundle $(DOTNET_HOME)/sdk/*/AppHostTemplate/apphost $(@D) $(@F)
