# The stand-in for OpenJ9, with its libraries' names and places in a JDK 8. It is x86-64 only.

STANDIN_SOURCE := tests/workloads/openj9-standin
STANDIN := $(BUILD)/workloads/openj9-standin
STANDIN_LIB := $(STANDIN)/jre/lib/amd64
STANDIN_FLAGS := -std=c11 -D_GNU_SOURCE $(WARNINGS) -O2 -fomit-frame-pointer

ifeq ($(shell uname -m),x86_64)
WORKLOADS += $(STANDIN)/bin/java
workloads: $(STANDIN)/bin/java
endif

$(STANDIN)/bin/java: $(STANDIN_SOURCE)/main.c $(STANDIN_SOURCE)/vm.c
	@mkdir -p $(@D) $(STANDIN_LIB)/default $(STANDIN_LIB)/j9vm
	$(CC) $(STANDIN_FLAGS) -shared -fPIC -s -o $(STANDIN_LIB)/default/libj9vm29.so $(word 2,$^)
	$(CC) -shared -o $(STANDIN_LIB)/default/libj9jit29.so -x c /dev/null
	$(CC) -shared -o $(STANDIN_LIB)/j9vm/libjvm.so -x c /dev/null
	$(CC) $(STANDIN_FLAGS) -o $@ $< -L$(STANDIN_LIB)/default -L$(STANDIN_LIB)/j9vm \
		-Wl,-rpath,'$$ORIGIN/../jre/lib/amd64/default:$$ORIGIN/../jre/lib/amd64/j9vm' \
		-Wl,--no-as-needed -ljvm -lj9vm29 -lj9jit29
